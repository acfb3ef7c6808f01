"""The tap over stdio: to the host it is the server, and to the server it is the host."""

import os
import re
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO

from wirelab.recorder.journal import Journal
from wirelab.recorder.tap.pieces import LINE_END, Pieces
from wirelab.windows import launchable, leash
from wirelab.wire.frames import to_text
from wirelab.wire.secrets import HIDDEN, Secrets

STREAMS = ("client", "server", "stderr")
PASSED_ON = ("SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGBREAK")
# Once the server has gone, a pipe that stays quiet for this long is held open only by something that it left behind.
QUIET_SECONDS = 0.2


class Scribe:
    """Records the three streams in the order in which their chunks came, in whichever thread has time."""

    def __init__(self, journal: Journal, hide: Callable[[str], str]) -> None:
        self.journal, self.hide = journal, hide
        self.unrecorded: deque[tuple[str, bytes]] = deque()
        self._lines = {name: Pieces(partial(self._keep, name), partial(self._omit, name), LINE_END) for name in STREAMS}
        self._in_key = dict.fromkeys(STREAMS, False)
        self._lock = threading.Lock()

    def catch_up(self, *ended: str) -> None:
        with self._lock:
            while self.unrecorded:
                name, chunk = self.unrecorded.popleft()
                self._lines[name].add(chunk)
            for name in ended:
                self._lines[name].finish()

    def _omit(self, name: str, why: str) -> None:
        self.journal.note(omitted=f"{name}: {why}")

    def _keep(self, name: str, line: bytes) -> None:
        text = to_text(line)
        # A private key is the one credential that is written over many lines.
        if self._in_key[name] and re.fullmatch(r"[\w+/=]+\s*", text):
            text = f"{HIDDEN}\n"
        else:
            self._in_key[name] = text.rstrip().endswith("PRIVATE KEY-----") and "BEGIN" in text
        body = text.removesuffix("\n")
        self.journal.note(**{name: self.hide(body) + text[len(body) :]})


class Pump(threading.Thread):
    """Carries one of the three streams."""

    def __init__(self, name: str, source: int, sink: int, scribe: Scribe) -> None:
        super().__init__(name=name, daemon=True)
        self.source, self.sink, self.scribe = source, sink, scribe
        self.is_waiting, self.chunks = False, 0

    def run(self) -> None:
        with suppress(OSError):
            while chunk := self._read():
                self.scribe.unrecorded.append((self.name, chunk))
                # All that the host has heard is on the disk. What it says is recorded while the server works.
                if self.name != "client":
                    self.scribe.catch_up()
                while chunk:
                    chunk = chunk[os.write(self.sink, chunk) :]
                self.scribe.catch_up()
        self.scribe.catch_up(self.name)
        if self.is_waiting and self.name != "stderr":  # it was the source that ended
            self.scribe.journal.note(closed=self.name)
        # Whichever end has gone, the other must learn of it.
        nowhere = os.open(os.devnull, os.O_RDWR)
        os.dup2(nowhere, self.source)
        os.dup2(nowhere, self.sink)

    def _read(self) -> bytes:
        self.is_waiting = True
        chunk = os.read(self.source, 65536)
        self.is_waiting, self.chunks = not chunk, self.chunks + 1
        return chunk

    def drain(self, stop: threading.Event) -> None:
        """Wait until all that the server wrote has been passed on, however slowly the host reads."""
        while self.is_alive():
            chunks, was_waiting = self.chunks, self.is_waiting
            self.join(QUIET_SECONDS)
            if self.chunks == chunks and (was_waiting or stop.is_set()):
                return


def _end_with_us() -> Callable[[], object] | None:
    """SIGKILL cannot be caught and passed on, but Linux can be asked to send it for us."""
    if sys.platform != "linux":
        return None
    import ctypes

    prctl, set_parent_death_signal = ctypes.CDLL(None).prctl, 1
    return lambda: prctl(set_parent_death_signal, signal.SIGKILL)


def _start(command: list[str]) -> subprocess.Popen[bytes]:
    pipe = subprocess.PIPE
    return subprocess.Popen(launchable(command), 0, None, pipe, pipe, pipe, _end_with_us())


def _end(pipe: IO[bytes] | None) -> int:
    """The pipe's descriptor, as the only one."""
    assert pipe
    with pipe:
        return os.dup(pipe.fileno())


def tap(file: Path, command: list[str]) -> int:
    """Run the server behind the tap, and end as it ends."""
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass  # the host left that stream closed, and the recording must not take its place
    os.close(spare)
    secrets = Secrets()
    shown = secrets.learn_launch(command, os.environ)
    folder = ""
    with suppress(OSError):
        folder = str(Path.cwd())
    journal = Journal(file, command=shown, folder=folder)
    try:
        server = _start(command)
    except OSError as error:
        journal.note(failed=error.strerror or "it cannot be run")
        print(f"wirelab: cannot start {shown[0]}: {error.strerror}", file=sys.stderr)
        return 127 if isinstance(error, FileNotFoundError) else 126  # as a shell does
    stop, release = threading.Event(), leash(server, with_descendants=False)

    def pass_on(number: int, frame: object) -> None:
        if server.returncode is None:
            journal.note(signal=signal.Signals(number).name)
            if os.name == "posix":  # Windows sends Ctrl+C to every process of the console
                server.send_signal(number)
        else:
            stop.set()

    for name in PASSED_ON:
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), pass_on)
    scribe = Scribe(journal, partial(secrets.hide, learn=True))
    ends = [(0, _end(server.stdin)), (_end(server.stdout), 1), (_end(server.stderr), 2)]
    pumps = [Pump(name, source, sink, scribe) for name, (source, sink) in zip(STREAMS, ends, strict=True)]
    for own, pump in enumerate(pumps):
        if os.name == "posix":
            os.set_blocking(own, True)  # some hosts hand over pipes that do not wait
        pump.start()
    status = server.wait()
    release()
    for pump in pumps[1:]:
        pump.drain(stop)
    scribe.catch_up(*STREAMS)
    journal.note(exit=status)
    if status < 0:
        with suppress(OSError):  # SIGKILL has no handler to take away
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    return status
