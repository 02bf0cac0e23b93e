"""What `--report` adds to `handprop train`, as whole processes with no compilation cache."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from processes import write_generated
from timing import print_head, print_row


def seconds(file: Path, *options: str) -> float:
    command = [sys.executable, "-m", "handprop", "train", file, "--target", "y", *options]
    environment = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
    start = time.perf_counter()
    subprocess.run(command, cwd=file.parent, env=environment, check=True, capture_output=True)
    return time.perf_counter() - start


if __name__ == "__main__":
    print_head("Rows", "Without, s", "With, s", "Added")
    with tempfile.TemporaryDirectory() as scratch:
        table = Path(scratch) / "rows.csv"
        for rows, turns in ((300, 3), (1_000_000, 1)):
            write_generated(table, rows)
            pairs = [(seconds(table), seconds(table, "--report", "r.html")) for _ in range(turns)]
            plain, report = np.median(pairs, axis=0)
            added = f"{report - plain:.1f} s, {report / plain - 1:.0%}"
            print_row(
                f"{rows:,}",
                f"{plain:.1f}",
                f"{report:.1f}",
                added,
            )
