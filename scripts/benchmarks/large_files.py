"""`handprop train` and `predict` as whole processes on large CSV files: time and peak memory.

MNIST is included if HANDPROP_DATA names a folder that holds mnist.npz.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb
import numpy as np
from timing import print_head, print_row


def write_generated(path: Path, rows: int) -> None:
    """24 numbers at full precision, 5 categories and a noisy yes-or-no target."""
    numbers = ", ".join(f"random() AS x{i}" for i in range(24))
    words = ", ".join(f"'level ' || floor(random() * {3 + 4 * i})::INT AS c{i}" for i in range(5))
    score = "sin(6 * x0 * x1) + x2 - x3 + (c0 = 'level 1')::INT / 2 + random() / 2 > 1"
    with duckdb.connect(config={"threads": 1}) as database:
        database.execute("SELECT setseed(0)").fetchall()
        query = f"SELECT *, {score} AS y FROM (SELECT {numbers}, {words} FROM range({rows}))"
        database.execute(f"COPY ({query}) TO '{path}'").fetchall()


def write_mnist(path: Path, part: str) -> None:
    with np.load(Path(os.environ["HANDPROP_DATA"]) / "mnist.npz") as mnist:
        rows = np.column_stack([mnist[f"y_{part}"], mnist[f"x_{part}"].reshape(-1, 784)])
    header = ",".join(["y", *(f"pixel{i}" for i in range(784))])
    np.savetxt(path, rows, "%d", ",", header=header, comments="")


def run(out: Path, *arguments: object) -> str:
    """Seconds and peak memory. A launcher keeps this process's own memory out of the figure."""
    launcher = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[2:], stdout=open(sys.argv[1], 'w'), check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", launcher, out, sys.executable, "-m", "handprop", *arguments]
    start = time.perf_counter()
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return f"{time.perf_counter() - start:.0f} s, {int(done.stdout) / 2**20:.2f} GB"


def measure(name: str, file: Path, *options: object) -> None:
    model, out = file.with_suffix(".safetensors"), file.with_suffix(".out")
    training = run(out, "train", file, "--target", "y", "--out", model, "--json", *options)
    accuracy = json.loads(out.read_text())["test"]["accuracy"]
    size = f"{file.stat().st_size / 2**20:.0f} MB"
    print_row(name, size, training, f"{accuracy:.2%}", run(out, "predict", model, file))


if __name__ == "__main__":
    print_head("Table", "File", "train", "Test accuracy", "predict")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for count in (100_000, 1_000_000):
            write_generated(folder / "rows.csv", count)
            measure(f"{count:,} × 30", folder / "rows.csv")
        if "HANDPROP_DATA" in os.environ:
            write_mnist(folder / "train.csv", "train")
            write_mnist(folder / "test.csv", "test")
            measure("MNIST, 60,000 × 785", folder / "train.csv", "--test", folder / "test.csv")
