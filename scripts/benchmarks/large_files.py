"""`handprop train` and `predict` as whole processes on large CSV files: time and peak memory.

`predict` is also raced against the pandas script, with one network of that script's size. Both
learn the file's first rows for this. `--predict` runs only that race.

MNIST is included if HANDPROP_DATA names a folder that holds mnist.npz.
"""

import itertools
import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from processes import run, write_generated
from timing import print_head, print_row

SCRIPT = Path(__file__).with_name("pandas_script.py")
LIKE_THE_SCRIPT = ["--layers", 100, "--members", 1, "--bins", 0, "--activation", "relu"]


def write_mnist(path: Path, part: str) -> None:
    with np.load(Path(os.environ["HANDPROP_DATA"]) / "mnist.npz") as mnist:
        rows = np.column_stack([mnist[f"y_{part}"], mnist[f"x_{part}"].reshape(-1, 784)])
    header = ",".join(["y", *(f"pixel{i}" for i in range(784))])
    np.savetxt(path, rows, "%d", ",", header=header, comments="")


def cost(out: Path, *arguments: object) -> str:
    seconds, megabytes = run(out, "-m", "handprop", *arguments)
    return f"{seconds:.0f} s, {megabytes / 1024:.2f} GB"


def race_predict(file: Path) -> str:
    head, ours, theirs, out = (file.with_suffix(f".{end}") for end in ("head", "1", "2", "out"))
    with file.open() as lines:
        head.write_text("".join(itertools.islice(lines, 3000)))
    ours.unlink(missing_ok=True)
    run(out, "-m", "handprop", "train", head, "--target", "y", "--out", ours, *LIKE_THE_SCRIPT)
    run(out, SCRIPT, "train", head, "y", theirs)
    commands = ["-m", "handprop", "predict", ours, file], [SCRIPT, "predict", theirs, file]
    turns = [[run(out, *command) for command in commands] for _ in range(3)]
    (seconds, megabytes), (their_seconds, their_megabytes) = np.median(turns, axis=0)
    speed = f"{seconds:.1f} s, {their_seconds / seconds:.2f}×"
    return f"{speed}; {megabytes / 1024:.2f} GB against {their_megabytes / 1024:.2f}"


def measure(name: str, file: Path, *options: object) -> None:
    size = f"{file.stat().st_size / 2**20:.0f} MB"
    if "--predict" in sys.argv:
        print_row(name, size, race_predict(file))
        return
    model, out = file.with_suffix(".safetensors"), file.with_suffix(".out")
    training = cost(out, "train", file, "--target", "y", "--out", model, "--json", *options)
    accuracy = json.loads(out.read_text())["test"]["accuracy"]
    answering = cost(out, "predict", model, file)
    print_row(name, size, race_predict(file), training, f"{accuracy:.2%}", answering)


if __name__ == "__main__":
    print_head("Table", "File", "predict, against pandas", "train", "Test accuracy", "predict")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for count in (100_000, 1_000_000):
            write_generated(folder / "rows.csv", count)
            measure(f"{count:,} × 30", folder / "rows.csv")
        if "HANDPROP_DATA" in os.environ:
            write_mnist(folder / "train.csv", "train")
            write_mnist(folder / "test.csv", "test")
            measure("MNIST, 60,000 × 785", folder / "train.csv", "--test", folder / "test.csv")
