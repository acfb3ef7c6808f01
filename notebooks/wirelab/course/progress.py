"""The record of a learner's checks, hints and solutions: a line of JSON for each, in their own folder."""

import json
import os
from collections import Counter, defaultdict
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, get_args

from wirelab.course.folders import OURS, RECORD, notebook_folder
from wirelab.windows import append

FORMAT = 1
Event = Literal["correct", "wrong", "unattempted", "hint", "solution"]
State = Literal["done", "tried", "untouched"]


def remember(exercise: str, event: Event) -> None:
    """Note what happened, if this is a learner's notebook. A record that cannot be written stops nothing."""
    with suppress(OSError):
        if (folder := notebook_folder()) is None:
            return
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        line = json.dumps({"format": FORMAT, "time": now, "exercise": exercise, "event": event}).encode() + b"\n"
        (folder / OURS).mkdir(exist_ok=True)
        with (folder / RECORD).open("a+b", buffering=0) as file:
            file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
            unfinished = file.read(1).strip(b"\n")
            append(file.fileno(), b"\n" + line if unfinished else line)  # whole, since two kernels may write at once


class Progress:
    """What a folder's record says. `trouble` says so if some of it could not be read."""

    def __init__(self, folder: Path | None) -> None:
        self.events: defaultdict[str, Counter[Event]] = defaultdict(Counter)
        self.last_seen: dict[str, float] = {}  # by lesson number
        self.trouble = ""
        try:
            lines = (folder / RECORD).read_bytes().splitlines() if folder else []
        except FileNotFoundError:
            return
        except OSError as error:
            self.trouble = f"{RECORD} cannot be read ({error.strerror}), so nothing counts as done."
            return
        if skipped := sum(not self._take(line) for line in lines if line.strip()):
            self.trouble = f"Lines of {RECORD} that could not be read, and are not counted: {skipped}."

    def _take(self, line: bytes) -> bool:
        with suppress(ValueError, OverflowError, RecursionError):
            match json.loads(line):
                case {"format": version, "time": str(time), "exercise": str(exercise), "event": event} if (
                    version == FORMAT and event in get_args(Event)
                ):
                    self.last_seen[exercise[:2]] = datetime.fromisoformat(time).timestamp()
                    self.events[exercise][event] += 1
                    return True
        return False

    def state(self, exercise: str) -> State:
        """Once right, it stays done: the lessons invite mistakes on purpose."""
        events = self.events[exercise]
        if events["correct"]:
            return "done"
        return "tried" if events.keys() & {"wrong", "hint", "solution"} else "untouched"
