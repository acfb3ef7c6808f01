-- A dump of a format-1 ledger. Frozen: see tests/test_ledger.py.
PRAGMA journal_mode = WAL;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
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
INSERT INTO "bookings" VALUES(1,'flights','local','kept','FL-101','Roma to Parigi, Economy','Ada',2,24000,'confirmed');
INSERT INTO "bookings" VALUES(2,'flights','local','dropped','FL-102','Roma to Parigi, Business','Niccolò',1,25000,'cancelled');
INSERT INTO "bookings" VALUES(3,'hotels','local','kept','HT-202','Pensione Mirto, Parigi, one night','Ada',1,7000,'confirmed');
CREATE TABLE taken (kind TEXT, item TEXT, quantity INTEGER NOT NULL, PRIMARY KEY (kind, item)) WITHOUT ROWID;
INSERT INTO "taken" VALUES('flights','FL-101',2);
INSERT INTO "taken" VALUES('flights','FL-102',0);
INSERT INTO "taken" VALUES('hotels','HT-202',1);
CREATE INDEX by_owner ON bookings (kind, owner);
CREATE TRIGGER take AFTER INSERT ON bookings BEGIN
    INSERT INTO taken VALUES (new.kind, new.item, new.quantity)
    ON CONFLICT (kind, item) DO UPDATE SET quantity = quantity + new.quantity;
END;
CREATE TRIGGER give_back AFTER UPDATE OF status ON bookings
WHEN old.status = 'confirmed' AND new.status = 'cancelled' BEGIN
    UPDATE taken SET quantity = quantity - old.quantity WHERE kind = old.kind AND item = old.item;
END;
COMMIT;
