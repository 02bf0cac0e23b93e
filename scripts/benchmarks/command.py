"""`handprop` as a whole process on small tables, against a pandas and scikit-learn script.

The compilation cache starts empty, so the first run fills it. The later runs must add nothing.
"""

import os
import tempfile
from pathlib import Path

import numpy as np
from processes import run, write_generated
from timing import Timing, figure, print_head, print_row, versus

SCRIPT = Path(__file__).with_name("pandas_script.py")
REAL = {"penguins.csv": "species", "credit-g.csv": "default"}


def compare(name: str, folder: Path, ours: list[object], theirs: list[object] | None) -> None:
    commands = {"handprop": ["-m", "handprop", *ours]}
    if theirs:
        commands["script"] = [SCRIPT, *theirs]

    def turn() -> list[tuple[float, float]]:
        return [run(folder / "out", *command) for command in commands.values()]

    firsts, cached = turn(), set(folder.glob("cache/**/*"))
    costs = np.array([turn() for _ in range(5)])
    if set(folder.glob("cache/**/*")) != cached:
        raise SystemExit(f"{name}: a repeated run compiled something")
    times = {
        who: Timing(firsts[i][0], costs[:, i, 0], None, costs[:, i, 1].max())
        for i, who in enumerate(commands)
    }
    mine, peaks = times["handprop"], ", ".join(f"{t.megabytes:.0f}" for t in times.values())
    print_row(name, figure(mine.seconds), versus(times, "script", 1), figure(mine.first), peaks)


def on_table(name: str, folder: Path, file: Path, target: str) -> None:
    ours, theirs = folder / "model.safetensors", folder / "model.pickle"
    train = ["train", file, "--target", target, "--out", ours]
    compare(f"`train`, {name}", folder, train, ["train", file, target, theirs])
    compare(f"`predict`, {name}", folder, ["predict", ours, file], ["predict", theirs, file])


if __name__ == "__main__":
    print_head("Command", "handprop, s", "Script", "First run, s", "Peak MB")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        os.environ["XDG_CACHE_HOME"] = str(folder / "cache")
        compare("`--help`", folder, ["--help"], None)
        for rows in (300, 5000):
            write_generated(folder / "rows.csv", rows)
            on_table(f"{rows:,} × 30", folder, folder / "rows.csv", "y")
        for file, target in REAL.items() if "HANDPROP_DATA" in os.environ else ():
            on_table(Path(file).stem, folder, Path(os.environ["HANDPROP_DATA"]) / file, target)
