"""The ledger of bookings. It is SQLite, because a DuckDB file admits only one writing process."""

import json
import logging
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from travel_mcp.folder import DataError, draft_of, publish, require_format
from travel_mcp.kinds import Kind

logger = logging.getLogger(__name__)

LOCK = "ledger.lock"
MARK = "ledger.created"  # outlives the ledger, so that a lost one is not taken for one that is yet to be made
FORMAT = 1
SCHEMA = f"""
BEGIN;
CREATE TABLE bookings (
    number      INTEGER PRIMARY KEY,
    id          TEXT GENERATED ALWAYS AS ('BK-' || number),
    kind        TEXT NOT NULL,
    owner       TEXT NOT NULL,
    key         TEXT NOT NULL,
    item        TEXT NOT NULL,
    description TEXT NOT NULL,
    name        TEXT NOT NULL,
    quantity    INTEGER NOT NULL CHECK (quantity > 0),
    cents       INTEGER NOT NULL,
    status      TEXT NOT NULL DEFAULT 'confirmed' CHECK (status IN ('confirmed', 'cancelled')),
    UNIQUE (kind, owner, key)
);
CREATE INDEX by_owner ON bookings (kind, owner);

-- Running totals, so that a search costs the same however many bookings there are.
CREATE TABLE taken (kind TEXT, item TEXT, quantity INTEGER NOT NULL, PRIMARY KEY (kind, item)) WITHOUT ROWID;
CREATE TRIGGER take AFTER INSERT ON bookings BEGIN
    INSERT INTO taken VALUES (new.kind, new.item, new.quantity)
    ON CONFLICT (kind, item) DO UPDATE SET quantity = quantity + new.quantity;
END;
CREATE TRIGGER give_back AFTER UPDATE OF status ON bookings
WHEN old.status = 'confirmed' AND new.status = 'cancelled' BEGIN
    UPDATE taken SET quantity = quantity - old.quantity WHERE kind = old.kind AND item = old.item;
END;
PRAGMA user_version = {FORMAT};
COMMIT;
PRAGMA journal_mode = WAL;
"""


class Ledger:
    """A write-ahead log keeps searches from waiting for bookings. Every write then empties it into the main file."""

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        self._thread = threading.local()
        self._lock = FileLock(path.with_name(LOCK))
        with self._naming_the_file("cannot be read as a ledger of bookings"), self._turn():
            if not path.exists():
                self._create()
            if not path.stat().st_size:  # before SQLite sees it, and discards its log
                raise self._lost("is empty")
            self._inode = path.stat().st_ino
            self._first = self.db  # while it is open, no other file can be given that inode
            try:
                self._require_whole()
            except Exception:
                self._first.close()  # or Windows would let nobody delete or restore it
                raise
            self._checkpoint()
            path.with_name(MARK).touch()

    @property
    def db(self) -> sqlite3.Connection:
        """This thread's own connection."""
        self._require_in_place()
        db: sqlite3.Connection | None = getattr(self._thread, "db", None)
        if db is None:
            db = sqlite3.connect(f"{self._path.as_uri()}?mode=rw", uri=True, timeout=5, isolation_level=None)
            db.row_factory = sqlite3.Row
            # macOS flushes the drive's own cache only with fullfsync.
            db.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")
            self._thread.db, self._thread.totals = db, {}
        return db

    def query(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        try:
            return self.db.execute(sql, values).fetchall()
        except sqlite3.Error as error:
            raise DataError(f"{self._path} cannot be read: {error}.") from error

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """One transaction, during which no other process can book, cancel or replace the catalogue."""
        with self._naming_the_file("could not be written"):
            db = self.db
            with self._turn():
                with db:
                    db.execute("PRAGMA shrink_memory")  # forget its pages: a backup may have been copied over it
                    db.execute("BEGIN IMMEDIATE")
                    yield db
                self._checkpoint()
        self._require_in_place()

    def taken(self, kind: Kind, items: Sequence[str]) -> dict[str, int]:
        """The seats or rooms booked on each of these items."""
        sql = "SELECT item, quantity FROM taken WHERE kind = ? AND item IN (SELECT value FROM json_each(?))"
        return dict(self.query(sql, (kind.table, json.dumps(items))))

    def all_taken(self, kind: Kind) -> str:
        """The same for every item, as a JSON object. It is read again only when the ledger has changed."""
        version = (self.query("PRAGMA data_version")[0][0], self.db.total_changes)  # others' writes, and our own
        totals: dict[str, tuple[object, str]] = self._thread.totals
        if kind.table not in totals or totals[kind.table][0] != version:
            sql = "SELECT json_group_object(item, quantity) FROM taken WHERE kind = ? AND quantity > 0"
            totals[kind.table] = (version, self.query(sql, (kind.table,))[0][0])
        return totals[kind.table][1]

    def _turn(self) -> AbstractContextManager[object]:
        """Held to write or checkpoint. SQLite up to 3.51.2 can lose a commit if two connections do so at once."""
        return self._lock.acquire(timeout=30, poll_interval=0.002)

    def _checkpoint(self) -> None:
        """Move what the log holds into the main file. If that fails, it is still safe in the log."""
        try:
            [(busy, _, _)] = self.db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            why = "another program is using it" if busy else None
        except sqlite3.OperationalError as error:
            why = str(error)
        if why:
            logger.warning("Until the next write or start, %s is not whole without its -wal file: %s", self._path, why)

    def _create(self) -> None:
        if self._traces():
            raise self._lost("is missing")
        with draft_of(self._path) as draft:
            with closing(sqlite3.connect(draft)) as db:
                db.executescript(SCHEMA)
            publish(draft, self._path)

    def _require_whole(self) -> None:
        if not self.db.execute("SELECT 1 FROM sqlite_master").fetchall():
            raise self._lost("holds no tables, as when it is copied without its -wal file")
        require_format(self._path, self.db.execute("PRAGMA user_version").fetchone()[0], FORMAT)
        [(verdict,)] = self.db.execute("PRAGMA quick_check(1)")
        if verdict != "ok":
            raise DataError(f"{self._path} is damaged: {verdict.splitlines()[-1]}. Put back a copy of it.")
        if self.db.execute("SELECT 1 FROM taken WHERE NOT EXISTS (SELECT 1 FROM bookings) LIMIT 1").fetchall():
            raise self._lost("has had its bookings deleted")

    def _require_in_place(self) -> None:
        """SQLite would go on using a file that is no longer in the folder."""
        with suppress(OSError):
            stat = self._path.stat()
            if stat.st_ino == self._inode and stat.st_size:
                return
        raise DataError(f"{self._path} was deleted, emptied or replaced while in use. Restart the service.")

    def _traces(self) -> list[str]:
        """The files which show that this folder has had a ledger. Version 0.1.0 left a lock, and no mark."""
        ledger = self._path.name
        names = (ledger, f"{ledger}-wal", f"{ledger}-shm", f"{self._path.stem}.lock", MARK)
        return [name for name in names if self._path.with_name(name).exists()]

    def _lost(self, how: str) -> DataError:
        return DataError(
            f"{self._path} {how}. Without its bookings, seats would be sold twice and ids reused. Put back a copy of "
            f"it. Or, to start afresh with no bookings, move these out of the folder: {', '.join(self._traces())}."
        )

    @contextmanager
    def _naming_the_file(self, fault: str) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, Timeout) as error:
            raise DataError(f"{self._path} {fault}: {str(error).rstrip('.')}.") from error
