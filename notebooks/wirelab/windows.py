"""What other systems do unasked. On those, each of these functions adds nothing."""

import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

if sys.platform == "win32":
    import ctypes
    import msvcrt

    import pywintypes
    import win32api
    import win32con
    import win32file
    import win32job


def now() -> float:
    """`time.time`, which on Windows before Python 3.13 stands still for 16 ms: long enough for several requests."""
    if sys.platform == "win32":
        ticks = ctypes.c_uint64()
        ctypes.windll.kernel32.GetSystemTimePreciseAsFileTime(ctypes.byref(ticks))
        return ticks.value / 1e7 - 11_644_473_600  # from 1601, in tenths of a microsecond
    return time.time()


def append(file: int, data: bytes) -> int:
    """`os.write`, to a file that others append to. Windows finds the end and writes there in two steps."""
    if sys.platform == "win32":
        handle, place = msvcrt.get_osfhandle(file), pywintypes.OVERLAPPED()
        place.OffsetHigh = 2**30  # far past the end, since a lock keeps readers out too
        with suppress(pywintypes.error):  # not every network drive has locks
            win32file.LockFileEx(handle, win32con.LOCKFILE_EXCLUSIVE_LOCK, 1, 0, place)
        try:
            return os.write(file, data)
        finally:
            with suppress(pywintypes.error):
                win32file.UnlockFileEx(handle, 1, 0, place)
    return os.write(file, data)


def launchable(command: Sequence[str], path: str | None = None) -> list[str] | str:
    """A host's command, for `Popen`. On Windows, npx is npx.cmd, and cmd would take a bare & for its own."""
    program, *arguments = command
    if sys.platform == "win32":
        program = shutil.which(program, path=path) or program
        if Path(program).suffix.lower() in (".cmd", ".bat"):
            return " ".join(map(_quoted_for_cmd, [program, *arguments]))
    return [program, *arguments]


def _quoted_for_cmd(word: str) -> str:
    if re.fullmatch(r"[\w@+./:\\-]+", word):
        return word
    # Backslashes before a quote are doubled for the program. A quote is doubled, so that cmd stays within quotes.
    return '"' + re.sub(r'(\\*)("|\Z)', r"\1\1\2\2", word) + '"'


def leash(process: "subprocess.Popen[bytes]", *, with_descendants: bool) -> Callable[[], object]:
    """Have Windows end a process when ours ends, however it ends, or else when the returned function is called.

    Keep that function for as long as the process should run.
    """
    if sys.platform == "win32":
        job, kind = win32job.CreateJobObject(None, ""), win32job.JobObjectExtendedLimitInformation
        limits = win32job.QueryInformationJobObject(job, kind)
        spared = 0 if with_descendants else win32job.JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK
        limits["BasicLimitInformation"]["LimitFlags"] = win32job.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | spared
        win32job.SetInformationJobObject(job, kind, limits)
        with suppress(pywintypes.error):  # it has ended already
            rights = win32con.PROCESS_SET_QUOTA | win32con.PROCESS_TERMINATE
            win32job.AssignProcessToJobObject(job, win32api.OpenProcess(rights, False, process.pid))
        return job.Close
    return lambda: None
