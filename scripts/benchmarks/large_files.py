"""`handprop train` and `predict` as whole processes on large CSV files: time and peak memory.

MNIST is included if HANDPROP_DATA names a folder that holds mnist.npz.
"""

import json
import os
import tempfile
from pathlib import Path

import numpy as np
from processes import run, write_generated
from timing import print_head, print_row


def write_mnist(path: Path, part: str) -> None:
    with np.load(Path(os.environ["HANDPROP_DATA"]) / "mnist.npz") as mnist:
        rows = np.column_stack([mnist[f"y_{part}"], mnist[f"x_{part}"].reshape(-1, 784)])
    header = ",".join(["y", *(f"pixel{i}" for i in range(784))])
    np.savetxt(path, rows, "%d", ",", header=header, comments="")


def cost(out: Path, *arguments: object) -> str:
    seconds, megabytes = run(out, "-m", "handprop", *arguments)
    return f"{seconds:.0f} s, {megabytes / 1024:.2f} GB"


def measure(name: str, file: Path, *options: object) -> None:
    model, out = file.with_suffix(".safetensors"), file.with_suffix(".out")
    training = cost(out, "train", file, "--target", "y", "--out", model, "--json", *options)
    accuracy = json.loads(out.read_text())["test"]["accuracy"]
    size = f"{file.stat().st_size / 2**20:.0f} MB"
    print_row(name, size, training, f"{accuracy:.2%}", cost(out, "predict", model, file))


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
