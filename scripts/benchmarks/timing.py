"""What the benchmarks share: contenders take turns, so that a noisy machine treats them alike."""

import platform
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np


class Timing(NamedTuple):
    first: float  # seconds, with compilation
    warm: np.ndarray  # seconds, for each turn
    result: Any  # of the first call

    @property
    def seconds(self) -> float:
        return float(np.median(self.warm))


def race(contenders: dict[str, Callable[[], Any]], turns: int = 7) -> dict[str, Timing]:
    def timed(function: Callable[[], Any]) -> tuple[float, Any]:
        start = time.perf_counter()
        result = jax.block_until_ready(function())
        return time.perf_counter() - start, result

    firsts = [timed(function) for function in contenders.values()]
    warm = np.array(
        [[timed(function)[0] for function in contenders.values()] for _ in range(turns)]
    )
    return {
        name: Timing(first, turn, result)
        for name, (first, result), turn in zip(contenders, firsts, warm.T, strict=True)
    }


def speed_up(ours: Timing, peer: Timing) -> str:
    """The median ratio over the turns, and its range."""
    low, middle, high = np.quantile(peer.warm / ours.warm, [0, 0.5, 1])
    return f"{middle:.1f}× ({low:.1f}–{high:.1f})"


def print_head(*names: str) -> None:
    device = jax.devices()[0].device_kind
    print(f"\nPython {platform.python_version()}, JAX {jax.__version__}, {device}\n")
    print_row(*names)
    print_row(*["---"] * len(names))


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def shape_name(sizes: Sequence[int]) -> str:
    return "-".join(map(str, sizes))
