"""Writing a recording. Each line is a JSON object that stands alone, so a file cut short still reads.

docs/tap.md describes the lines, and recording.py reads them.
"""

import json
import os
import stat
import threading
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from wirelab.windows import append, now
from wirelab.wire.frames import to_text

FORMAT = 1
_OPENING = b'{"recording":'
_FLAGS = os.O_RDWR | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)
RawHeaders = Iterable[tuple[bytes, bytes]]


def _open(path: Path) -> int:
    file = os.open(path, _FLAGS, 0o600)
    try:
        status = os.fstat(file)
        if not stat.S_ISREG(status.st_mode):
            raise OSError("it is not an ordinary file")
        if not _OPENING.startswith(os.read(file, 64).lstrip()[: len(_OPENING)]):
            raise OSError("it holds something other than a recording")
        if os.name == "posix":
            if status.st_uid != os.geteuid():
                raise OSError("it belongs to another user")
            os.fchmod(file, 0o600)
        if status.st_size and os.lseek(file, -1, os.SEEK_END) and os.read(file, 1) != b"\n":
            append(file, b"\n")  # the last writer was killed in mid-line
    except OSError:
        os.close(file)
        raise
    return file


class Journal:
    """Appends one run to a recording, which only its owner can read. `about` is its `command`, or its `url`.

    It raises nothing. When it cannot write it says so on stderr, and stops: a recording with a gap would mislead.
    """

    def __init__(self, path: Path, **about: object) -> None:
        self.path, self.run = path, os.urandom(4).hex()
        self._numbers, self._lock = count(1), threading.RLock()  # a signal's handler writes too
        self._file: int | None = None
        try:
            self._file = _open(path)
        except OSError as error:
            self._give_up(error)
        self._write({"recording": FORMAT, "id": self.run, "at": now(), **about})

    def _give_up(self, error: OSError) -> None:
        self._file = None
        with suppress(OSError):
            complaint = f"wirelab: cannot record in {self.path}: {error.strerror or error}. The traffic goes on.\n"
            os.write(2, os.fsencode(complaint))

    def _write(self, entry: dict[str, Any]) -> None:
        line = json.dumps(entry).encode() + b"\n"
        with self._lock:
            try:
                # One write, so that the lines of two taps do not mix.
                if self._file is not None and append(self._file, line) < len(line):
                    raise OSError("there is no more room")
            except OSError as error:
                self._give_up(error)

    def note(self, exchange: str = "", /, **facts: object) -> None:
        """Add to an HTTP exchange, or else to the run."""
        self._write({"id": exchange or self.run, "at": now(), **facts})

    def request(self, at: float, verb: str, url: str, version: str, headers: RawHeaders, body: bytes | None) -> str:
        """Begin an HTTP exchange, and return its id."""
        exchange = f"{self.run}-{next(self._numbers)}"
        http = {"verb": verb, "url": url, "version": version, "headers": _pairs(headers)}
        self._write({"id": exchange, "at": at, "request": http, "sent": None if body is None else to_text(body)})
        return exchange

    def reply(self, exchange: str, status: int, headers: RawHeaders) -> None:
        self.note(exchange, reply={"status": status, "headers": _pairs(headers)})

    def received(self, exchange: str, data: bytes, last: bool) -> None:
        self.note(exchange, received=to_text(data), last=last)


def _pairs(headers: RawHeaders) -> list[tuple[str, str]]:
    return [(to_text(name), to_text(value)) for name, value in headers]
