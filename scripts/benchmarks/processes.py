"""Time whole processes, and make files for them to read."""

import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import duckdb

# A small launcher keeps this process's own memory out of the figure.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[2:], stdout=open(sys.argv[1], "w"), check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def run(out: Path, *arguments: object) -> Cost:
    """Run Python with the arguments, and its standard output going to a file."""
    command = [sys.executable, "-c", LAUNCHER, out, sys.executable, *arguments]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return Cost(*map(float, done.stdout.split()))


def write_generated(path: Path, rows: int) -> None:
    """24 numbers at full precision, 5 categories and a noisy yes-or-no target."""
    numbers = ", ".join(f"random() AS x{i}" for i in range(24))
    words = ", ".join(f"'level ' || floor(random() * {3 + 4 * i})::INT AS c{i}" for i in range(5))
    score = "sin(6 * x0 * x1) + x2 - x3 + (c0 = 'level 1')::INT / 2 + random() / 2 > 1"
    with duckdb.connect(config={"threads": 1}) as database:
        database.execute("SELECT setseed(0)").fetchall()
        query = f"SELECT *, {score} AS y FROM (SELECT {numbers}, {words} FROM range({rows}))"
        database.execute(f"COPY ({query}) TO '{path}'").fetchall()
