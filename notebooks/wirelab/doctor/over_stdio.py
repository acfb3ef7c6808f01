"""Launching a server as a host does, talking to it over its pipes, and ending it."""

import json
import os
import re
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Condition, Thread
from typing import IO

import psutil  # type: ignore[import-untyped,unused-ignore]

from wirelab.doctor.line import Line, reply_to
from wirelab.doctor.report import Report, Wrong
from wirelab.rules.breach import Section
from wirelab.windows import launchable, leash, now
from wirelab.wire import Exchange, Message, parse_json
from wirelab.wire.frames import fields
from wirelab.wire.lines import Lines
from wirelab.wire.probe import REPLY_BYTES

EXIT_SECONDS = 3
OUTPUT_BYTES, OUTPUT_LINES = 4 * REPLY_BYTES, 10_000


@dataclass
class Launch:
    command: list[str]
    env: dict[str, str]
    cwd: Path | None = None
    hints: list[str] = field(default_factory=list)  # what to add if it ends without answering


def _is_welcome(text: bytes) -> bool:
    """Whether this is meant for the answer to `initialize`, however it is framed. An echo of the request is not."""
    return b"protocolVersion" in text and b"clientInfo" not in text


class Process:
    """One run of a server, and all that it has written."""

    def __init__(self, launch: Launch) -> None:
        command, pipe = launchable(launch.command, launch.env.get("PATH")), subprocess.PIPE
        self.popen = subprocess.Popen(
            command, 0, None, pipe, pipe, pipe, cwd=launch.cwd, env=launch.env, start_new_session=True
        )
        self.end_the_rest = leash(self.popen, with_descendants=True)
        self.lines, self.news = Lines(), Condition()
        self.unended = bytearray()  # stdout since its last newline
        self.stderr: deque[bytes] = deque(maxlen=64)
        self.size = self.count = 0
        self.is_silent = self.is_flooding = self.garbled_an_answer = False
        self.grace = 1.0  # seconds for the real answer to follow what may have been only a log of it
        self.readers = [Thread(target=read, daemon=True) for read in (self._read_stdout, self._read_stderr)]
        for reader in self.readers:
            reader.start()

    @staticmethod
    def _pump(pipe: IO[bytes] | None, take: Callable[[bytes], object]) -> None:
        assert pipe
        with pipe:
            while chunk := pipe.read(65536):
                take(chunk)

    def _read_stderr(self) -> None:
        self._pump(self.popen.stderr, self.stderr.append)

    def _read_stdout(self) -> None:
        self._pump(self.popen.stdout, self._hear)
        with self.news:
            self.is_silent = True
            self.news.notify_all()

    def _hear(self, chunk: bytes) -> None:
        with self.news:
            self.size, self.count = self.size + len(chunk), self.count + chunk.count(b"\n")
            self.is_flooding = self.size > OUTPUT_BYTES or self.count > OUTPUT_LINES
            *ends, rest = [b""] if self.is_flooding else chunk.split(b"\n")
            for end in ends:
                line = bytes(self.unended + end)
                self.unended.clear()
                self.lines.from_server(line, now())
                self.garbled_an_answer |= _is_welcome(line)
                if _is_welcome(line) and "result" in fields(parse_json(line[line.find(b"{") :])):
                    self.grace = 0.25  # the answer is made, so there is nothing left to do but write it
                if reply := reply_to(fields(parse_json(line))):
                    self.write(reply)
            self.unended += rest
            self.garbled_an_answer |= _is_welcome(rest)
            self.news.notify_all()

    def write(self, message: Message) -> Exchange:
        line = json.dumps(message).encode()

        def deliver() -> None:
            with suppress(OSError, ValueError):  # it has gone, which the reader reports
                os.write(self.popen.stdin.fileno(), line + b"\n")  # type: ignore[union-attr]

        with self.news:
            exchange = self.lines.from_client(line, now())
        writer = Thread(target=deliver, daemon=True)  # a server that does not read would block us for ever
        writer.start()
        writer.join(1)
        return exchange

    def wait_for(self, exchange: Exchange, seconds: float) -> None:
        def is_over() -> bool:
            return exchange.complete or self.is_silent or self.is_flooding

        with self.news:
            is_first = exchange.method == "initialize"
            self.news.wait_for(lambda: is_over() or (is_first and self.garbled_an_answer), seconds)
            if is_first and self.garbled_an_answer:
                self.news.wait_for(is_over, self.grace)

    def end(self) -> bool:
        """Close its stdin, then end it and all that it started. True if it had left by itself."""
        family: list[psutil.Process] = []
        try:
            with suppress(psutil.Error):
                family = [psutil.Process(self.popen.pid)]
                family += family[0].children(recursive=True)
            self.popen.stdin.close()  # type: ignore[union-attr]
            self.popen.wait(EXIT_SECONDS)
            return True
        except subprocess.TimeoutExpired:
            self.popen.terminate()
            with suppress(subprocess.TimeoutExpired):
                self.popen.wait(1)
            return False
        finally:
            for member in family:
                with suppress(psutil.Error):
                    member.kill()
            self.end_the_rest()
            if sys.platform != "win32":
                with suppress(OSError):
                    os.killpg(self.popen.pid, signal.SIGKILL)  # those whose parent has gone
            self.popen.wait()
            for reader in self.readers:
                reader.join(1)


class StdioLine(Line):
    section = Section.STDIO
    start_seconds = 20  # npx and uvx may have to fetch it first

    def __init__(self, launch: Launch, report: Report) -> None:
        super().__init__(report)
        self.launch = launch
        self.connections: list[list[Exchange]] = []
        self.unanswered: dict[Exchange, float] = {}
        report.secrets.learn_launch(launch.command, launch.env)
        self.process: Process | None = None

    def _start(self) -> Process:
        program = f"`{self.report.quote(self.launch.command[0])}`"
        try:
            return Process(self.launch)
        except FileNotFoundError as error:
            advice = "Give its full path; if it is a script, check its `#!` line too."
            if " " in self.launch.command[0]:
                advice = "There is no shell: if that holds arguments, give the program alone, and each argument apart."
            raise Wrong(f"the program {program} was not found. {advice}", Section.STDIO.link()) from error
        except (OSError, ValueError) as error:
            advice = "A script needs its interpreter before it, or a `#!` line and the right to be run."
            why = getattr(error, "strerror", error)
            raise Wrong(f"{program} cannot be run ({why}). {advice}", Section.STDIO.link()) from error

    def send(self, message: Message, seconds: float, headers: dict[str, str] | None = None) -> Exchange:
        process = self.process = self.process or self._start()
        exchange = process.write(message)
        process.wait_for(exchange, seconds)
        if not exchange.complete:
            self.unanswered[exchange] = seconds
            self.silences[exchange] = f"the answer took over {seconds:.3g} seconds."  # unless it never comes
        return exchange

    def try_transport(self, opened: Exchange) -> None:
        if opened.result:
            self.report.examined += ["stdout", "its exit"]

    def begin_again(self) -> None:
        if not (process := self.process):
            return
        self.process = None
        self.unanswered = {exchange: wait for exchange, wait in self.unanswered.items() if not exchange.complete}
        had_gone, unended = process.is_silent, bytes(process.unended)
        if not process.end() and not self.unanswered:
            text = (
                f"the server was still running {EXIT_SECONDS} seconds after its stdin closed, so a host that quits may"
            )
            self.report.add("warning", f"{text} leave it behind. Exit at the end of stdin.", Section.SHUTDOWN.link())
        if process.unended.strip() and not process.is_flooding:
            process.lines.from_server(bytes(process.unended))
        for exchange, seconds in self.unanswered.items():
            self.silences[exchange] = self._why(process, exchange, seconds, had_gone, unended)
        exchanges = process.lines.exchanges()
        if had_gone and self.unanswered:
            first, *later = self.unanswered
            self.ignored.update(later)  # it had died by then
            before = [exchange for exchange in exchanges[: exchanges.index(first)] if exchange.method]
            if before and "id" not in before[-1].request:
                self.silences[first] += f" Just before this, it was sent `{before[-1].method}`, which has no `id`."
        self.unanswered = {}
        self.connections.append(exchanges)

    def _why(self, process: Process, exchange: Exchange, seconds: float, had_gone: bool, unended: bytes) -> str:
        log = b"".join(process.stderr).decode(errors="replace")
        self.report.secrets.learn(log)
        # Indented lines are a stack trace's frames.
        last = [line for line in re.sub(r"\x1b\[[\d;]*m", "", log).splitlines() if line[:1].strip("} \t")][-4:]
        says = f' Its stderr ends: "{self.report.quote(" | ".join(self.report.quote(s, 250) for s in last), 900)}"'
        says = says if last else " It wrote nothing to stderr."
        if process.is_flooding:
            return (
                f"the server wrote over {OUTPUT_BYTES // 2**20} MiB or {OUTPUT_LINES:,} lines to stdout. Log to stderr."
            )
        if exchange.complete and (unended.strip() or process.unended.strip()):
            return "the answer came with no newline after it, so a host waits for ever. End each message with one."
        if exchange.complete:
            text = f"no answer came within {seconds:.3g} seconds, but one did once stdin was closed."
            return f"{text} Read a line at a time, and flush stdout after each message."
        if re.search(r'(?m)^\{.*"jsonrpc".*"result"', log) and not process.size:
            return "the server wrote its answer to stderr. Messages go to stdout, and only logs to stderr."
        if had_gone:
            status = process.popen.returncode
            advice = " It must keep running, and reading stdin." if status == 0 else ""
            return " ".join(
                [f"the server exited with status {status}, and did not answer.{advice}{says}", *self.launch.hints]
            )
        if process.garbled_an_answer and exchange.method == "initialize":
            return "no answer came that a client could read. Write each as one line of JSON, with the request's `id`."
        if exchange.method == "initialize" and (
            url := re.search(r"(?i)(?:running|listening).{0,40}?(https?://\S+|port \d+)", log)
        ):
            text = f"no answer came over stdio, and the server's log speaks of `{self.report.quote(url[1])}`."
            return f"{text} If it serves HTTP, give its URL, or start it with its option for stdio."
        return f"no answer came within {seconds:.3g} seconds.{says}"

    def close(self) -> list[list[Exchange]]:
        self.begin_again()
        return self.connections
