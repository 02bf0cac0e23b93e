"""Standard test functions for surrogate models, on inputs that are uniform in the unit cube.

Most are in Surjanovic and Bingham's Virtual Library of Simulation Experiments.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import cos, exp, log, pi, sin, sqrt


def between(units: np.ndarray, *ends: tuple[float, float]) -> list[np.ndarray]:
    return [low + (high - low) * unit for unit, (low, high) in zip(units, ends, strict=True)]


def friedman(x: np.ndarray) -> np.ndarray:
    return 10 * sin(pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]


def peaks(units: np.ndarray) -> np.ndarray:
    x, y = 6 * units - 3
    first = 3 * (1 - x) ** 2 * exp(-(x**2) - (y + 1) ** 2)
    second = 10 * (x / 5 - x**3 - y**5) * exp(-(x**2) - y**2)
    return first - second - exp(-((x + 1) ** 2) - y**2) / 3


def ishigami(units: np.ndarray) -> np.ndarray:
    x = pi * (2 * units - 1)
    return sin(x[0]) + 7 * sin(x[1]) ** 2 + 0.1 * x[2] ** 4 * sin(x[0])


def borehole(units: np.ndarray) -> np.ndarray:
    ends = (0.05, 0.15), (100, 5e4), (63070, 115600), (990, 1110), (63.1, 116), (700, 820)
    rw, r, tu, hu, tl, hl, length, kw = between(units, *ends, (1120, 1680), (9855, 12045))
    resistance = 1 + 2 * length * tu / (log(r / rw) * rw**2 * kw) + tu / tl
    return 2 * pi * tu * (hu - hl) / (log(r / rw) * resistance)


def franke(units: np.ndarray) -> np.ndarray:
    x, y = 9 * units
    hills = exp(-((x - 2) ** 2 + (y - 2) ** 2) / 4) + exp(-((x + 1) ** 2) / 49 - (y + 1) / 10)
    third, dip = exp(-((x - 7) ** 2 + (y - 3) ** 2) / 4), exp(-((x - 4) ** 2) - (y - 7) ** 2)
    return 0.75 * hills + 0.5 * third - 0.2 * dip


def branin(units: np.ndarray) -> np.ndarray:
    x, y = between(units, (-5, 10), (0, 15))
    return (y - 5.1 * x**2 / (4 * pi**2) + 5 * x / pi - 6) ** 2 + 10 * (1 - 1 / (8 * pi)) * cos(x)


def arm_tip(units: np.ndarray) -> np.ndarray:
    """Two outputs: where a robot arm of three segments ends."""
    angles, lengths = np.cumsum(pi * units[:3], axis=0), 0.5 + units[3:] / 2
    return np.stack([(lengths * cos(angles)).sum(0), (lengths * sin(angles)).sum(0)], axis=1)


def piston(units: np.ndarray) -> np.ndarray:
    ends = (30, 60), (0.005, 0.02), (0.002, 0.01), (1e3, 5e3), (9e4, 11e4), (290, 296), (340, 360)
    mass, area, v0, k, p0, ambient, gas = between(units, *ends)
    force, heat = p0 * area + 19.62 * mass - k * v0 / area, p0 * v0 * ambient / gas
    volume = area / (2 * k) * (sqrt(force**2 + 4 * k * heat) - force)
    return 2 * pi * sqrt(mass / (k + area**2 * heat / volume**2))


def oscillating(x: np.ndarray) -> np.ndarray:
    """Genz's oscillatory family."""
    return cos(1 + 9 * x[0] + 6 * x[1] + 12 * x[2])


def wing_weight(units: np.ndarray) -> np.ndarray:
    ends = (150, 200), (220, 300), (6, 10), (-pi / 18, pi / 18), (16, 45), (0.5, 1), (0.08, 0.18)
    area, fuel, aspect, sweep, pressure, taper, thickness, load, gross, paint = between(
        units, *ends, (2.5, 6), (1700, 2500), (0.025, 0.08)
    )
    shape = (aspect / cos(sweep) ** 2) ** 0.6 * taper**0.04 * (100 * thickness / cos(sweep)) ** -0.3
    loads = fuel**0.0035 * pressure**0.006 * (load * gross) ** 0.49
    return 0.036 * area**0.758 * shape * loads + area * paint


def gaussian_peak(x: np.ndarray) -> np.ndarray:
    """Genz's Gaussian family."""
    widths, centres = np.array([[3, 2, 4, 1, 2.5, 1.5], [0.3, 0.6, 0.5, 0.4, 0.7, 0.2]])[..., None]
    return exp(-np.sum(widths**2 * (x - centres) ** 2, axis=0))


class Problem(NamedTuple):
    function: Callable[[np.ndarray], np.ndarray]
    inputs: int
    rows: int
    layers: list[int]

    def data(self) -> tuple[np.ndarray, ...]:
        """Training and test rows, with inputs in [−1, 1] and targets of deviation 1."""
        units = np.random.default_rng(0).random((self.rows + 2000, self.inputs))
        ys = self.function(units.T).reshape(len(units), -1)
        xs, ys = np.float32(2 * units - 1), np.float32((ys - ys.mean(0)) / ys.std(0))
        return xs[: self.rows], ys[: self.rows], xs[self.rows :], ys[self.rows :]


# The defaults were chosen on all of these but franke, branin and the last two.
PROBLEMS = [
    Problem(friedman, 5, 2000, [20, 20]),
    Problem(peaks, 2, 2000, [20, 20]),
    Problem(ishigami, 3, 2000, [20, 20]),
    Problem(borehole, 8, 1000, [16, 16]),
    Problem(franke, 2, 500, [12, 12]),
    Problem(branin, 2, 500, [30]),
    Problem(arm_tip, 6, 3000, [24, 24]),
    Problem(piston, 7, 5000, [32, 32]),
    Problem(oscillating, 3, 10_000, [24, 24, 24]),
    Problem(friedman, 5, 20_000, [64, 64, 64]),
    Problem(gaussian_peak, 6, 30_000, [96, 96, 96]),
    Problem(wing_weight, 10, 50_000, [128, 128]),
]
