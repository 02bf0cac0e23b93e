"""Time whole processes, and make files for them to read."""

import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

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
    random = np.random.default_rng(0)
    x = random.random((24, rows))
    columns = {f"x{i}": values for i, values in enumerate(x)}
    for i in range(5):
        levels = np.array([f"level {level}" for level in range(3 + 4 * i)])
        columns[f"c{i}"] = random.choice(levels, rows)
    score = np.sin(6 * x[0] * x[1]) + x[2] - x[3] + (columns["c0"] == "level 1") / 2
    columns["y"] = score + random.random(rows) / 2 > 1
    pyarrow.csv.write_csv(pa.table(columns), path, pyarrow.csv.WriteOptions(quoting_style="none"))
