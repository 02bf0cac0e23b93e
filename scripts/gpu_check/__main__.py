"""Compile every path for an H100, on a machine with no GPU: `python scripts/gpu_check`.

It needs `pip install ".[cuda]" optax`. It counts the kernels in a step of training, or in a call of
any other function. It fails if a step makes the host wait, or has more kernels than the baseline's.
"""

import os
import sys
from pathlib import Path

os.environ["JAX_PLATFORMS"] = "cpu"
sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))

from card import compiled_loop, planned_run
from paths import calls, trainings
from timing import print_head, print_row


def check_trainings() -> list[str]:
    faults = []
    print_head("Training", "Kernels in a step", "JAX baseline", "Waits in a step")
    for name, train, baseline in trainings():
        run = planned_run(train)
        program, steps = compiled_loop(run), run.plan.steps or 1
        kernels, waits = program.kernels("steps") / steps, program.waits("steps")
        theirs = baseline and baseline().kernels("while/body/while") / steps
        print_row(name, f"{kernels:.1f}", f"{theirs:.1f}" if theirs else "", len(waits))
        faults += [f"{name}: the host waits at {place}" for place in waits]
        if theirs and kernels > theirs:
            faults.append(f"{name}: a step has more kernels than the baseline's")
    return faults


def check_calls() -> list[str]:
    faults = []
    print_head("Call", "Kernels", "Waits")
    for name, program in calls():
        print_row(name, program.kernels(), len(program.waits()))
        faults += [f"{name}: the host waits at {place}" for place in program.waits()]
    return faults


if __name__ == "__main__":
    sys.exit("\n".join(check_trainings() + check_calls()) or None)
