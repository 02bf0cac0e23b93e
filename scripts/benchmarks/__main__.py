"""Run the benchmarks, each in its own process: `python scripts/benchmarks [NAME ...]`.

Where JAX finds a GPU, it also runs the tests there, and tries XLA's options for loops.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
USUAL = ["mini_batch", "cliffs", "one_sample", "prediction", "functions", "command"]
USUAL += ["per_example", "residual", "ensembles"]
SLOW = ["large_files", "report_cost", "tables", "default_model", "forecasts"]
SLOW += ["ranges", "reasons", "serving", "second_order"]
ON_GPU = [
    "tests",
    "mini_batch",
    "loop_graph",
    "unrolled",
    "prediction",
    "per_example",
    "residual",
    "ensembles",
]
ARGUMENTS = {
    "tests": ["-m", "pytest", "-q", "-n", "4", "--optimised", HERE.parents[1] / "tests"],
    "cliffs": [HERE / "mini_batch.py", "--cliffs"],
    "loop_graph": [HERE / "mini_batch.py", "--no-peers"],
    "unrolled": [HERE / "mini_batch.py", "--no-peers"],
}
XLA_FLAGS = {
    "loop_graph": "--xla_gpu_enable_command_buffer=+WHILE",  # a whole loop as one CUDA graph
    "unrolled": "--xla_gpu_enable_while_loop_unrolling=WHILE_LOOP_UNROLLING_FULL_UNROLL",
}


def has_gpu() -> bool:
    """Asked in another process, so that this one holds none of its memory."""
    probe = "import jax; print(jax.default_backend())"
    return subprocess.check_output([sys.executable, "-c", probe], text=True).strip() != "cpu"


def passes(name: str) -> bool:
    print(f"\n## {name}", flush=True)
    flags = f"{os.environ.get('XLA_FLAGS', '')} {XLA_FLAGS.get(name, '')}".strip()
    # PyTorch shares the GPU, so JAX must not claim most of its memory at the start.
    environment = os.environ | {"XLA_FLAGS": flags, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    command = [sys.executable, *ARGUMENTS.get(name, [HERE / f"{name}.py"])]
    return subprocess.run(command, env=environment).returncode == 0


if __name__ == "__main__":
    known = list(dict.fromkeys(USUAL + SLOW + ON_GPU))
    parser = argparse.ArgumentParser("python scripts/benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
    parser.add_argument("--all", action="store_true", help=f"add {', '.join(SLOW)}")
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"there is no benchmark {unknown.pop()!r}: choose from {', '.join(known)}")
    names = options.names or (ON_GPU if has_gpu() else USUAL)
    if options.all:
        names = names + SLOW
    if failed := [name for name in names if not passes(name)]:
        sys.exit(f"These failed: {', '.join(failed)}")
