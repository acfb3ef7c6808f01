"""Time `travel-mcp load` beside DuckDB's own read_csv and sort into a file. Linux and macOS.

python benchmarks/load.py [ROWS ...] [--runs N]

Each is a whole process, start-up included, writing to a new file. They take turns, and medians are printed.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

GENERATE = """COPY (
    SELECT 'G-' || n AS id, 'City ' || hash(n, 1) % 200 AS origin, 'City ' || hash(n, 2) % 200 AS destination,
           if(n % 3 = 0, 'Business', 'Economy') AS class, hash(n, 3) % 200 AS seats,
           (20 + hash(n, 4) % 100000 / 100)::DECIMAL(9, 2) AS price
    FROM range({rows}) AS numbers(n)) TO 'flights.csv'"""
PLAIN = "CREATE TABLE flights AS FROM read_csv('flights.csv') ORDER BY origin, destination"
DUCKDB = ["-c", "import duckdb, sys; duckdb.connect('out/plain.duckdb').execute(sys.argv[1]).close()"]
LOAD = ["-m", "travel_mcp", "load", "flights", "flights.csv", "--data-dir", "out"]


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float


def measure(arguments: list[str], work: Path) -> Cost:
    (work / "out").mkdir()
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *arguments], cwd=work, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    wall = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{arguments} failed")
    shutil.rmtree(work / "out")
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", type=int, nargs="*", default=[1_000_000, 10_000_000])
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    print("| Rows | load | DuckDB alone | Ratio | CPU ratio | Peak memory | DuckDB's peak |\n" + "|---" * 7 + "|")
    for rows in options.rows:
        with tempfile.TemporaryDirectory() as name:
            work = Path(name)
            measure([*DUCKDB, GENERATE.format(rows=rows)], work)
            runs = [(measure(LOAD, work), measure([*DUCKDB, PLAIN], work)) for _ in range(options.runs)]
        ours, plain = (Cost(*map(median, zip(*costs, strict=True))) for costs in zip(*runs, strict=True))
        print(
            f"| {rows:,} | {ours.wall:.1f} s | {plain.wall:.1f} s | {ours.wall / plain.wall:.1f} "
            f"| {ours.cpu / plain.cpu:.1f} | {ours.megabytes:,.0f} MB | {plain.megabytes:,.0f} MB |",
            flush=True,
        )


if __name__ == "__main__":
    main()
