"""What the benchmarks share: contenders take turns, so that a noisy machine treats them alike."""

import platform
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

type Job = Callable[[], Any]


class Timing(NamedTuple):
    first: float  # seconds, with compilation
    warm: np.ndarray  # seconds for one call, in each turn
    result: Any  # of the first call
    megabytes: float  # how far a warm call raised the process's memory

    @property
    def seconds(self) -> float:
        return float(np.median(self.warm))


def race(contenders: dict[str, Job], turns: int = 7, least: float = 0) -> dict[str, Timing]:
    """A turn repeats its job for at `least` so many seconds."""
    firsts = [_timed(job, 0) for job in contenders.values()]
    peaks = [_peak(job) for job in contenders.values()]
    warm = np.array([[_timed(job, least)[0] for job in contenders.values()] for _ in range(turns)])
    return {
        name: Timing(first, turn, result, peak)
        for name, (first, result), turn, peak in zip(contenders, firsts, warm.T, peaks, strict=True)
    }


def _timed(job: Job, least: float) -> tuple[float, Any]:
    time.sleep(0.2)  # the last library's threads spin for a while, and would slow this one
    start, calls = time.perf_counter(), 0
    while True:
        result, calls = jax.block_until_ready(job()), calls + 1
        if (seconds := time.perf_counter() - start) >= least:
            return seconds / calls, result


def _peak(job: Job) -> float:
    """Linux can reset the mark of a process's highest memory use. Elsewhere this is NaN."""

    def megabytes(field: str) -> float:
        return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) / 1024

    try:
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:
        return np.nan
    before = megabytes("VmRSS")
    jax.block_until_ready(job())
    return max(0, megabytes("VmHWM") - before)


def speed_up(ours: Timing, peer: Timing) -> str:
    """The median ratio over the turns, and its range."""
    low, middle, high = np.quantile(peer.warm / ours.warm, [0, 0.5, 1])
    digits = 2 if middle < 1.5 else 1 if middle < 20 else 0
    return f"{middle:.{digits}f}× ({low:.{digits}f}–{high:.{digits}f})"


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def versus(times: dict[str, Timing], peer: str, scale: float) -> str:
    """A peer's time, and how many times faster handprop is."""
    if peer not in times:
        return ""
    return f"{figure(times[peer].seconds * scale)}: {speed_up(times['handprop'], times[peer])}"


def print_head(*names: str) -> None:
    device = jax.devices()[0].device_kind
    print(f"\nPython {platform.python_version()}, JAX {jax.__version__}, {device}\n")
    print_row(*names)
    print_row(*["---"] * len(names))


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def shape_name(sizes: Sequence[int]) -> str:
    return "-".join(map(str, sizes))
