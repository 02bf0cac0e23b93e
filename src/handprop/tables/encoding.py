"""From columns to network inputs, with statistics from the training rows alone.

The host reduces each column to a few compact numbers. Their expansion into bins and one-hot
vectors happens batch by batch on the device, so a large table is never held at its full width.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from handprop.tables.columns import Column, is_named_like_id, is_scattered
from handprop.tables.table import Labels

MOST_LEVELS = 256
SAMPLE_ROWS = 100_000  # enough for quantiles
FAR = 1e6  # scaled numbers are capped here, so that float32 cannot overflow
MISSING, OTHER = -1, -2


@dataclass(frozen=True)
class Scale:
    """How one number enters: as s = (x − centre)/spread, and as its progress through each bin."""

    part: str  # "value", or the part of a date
    centre: float
    spread: float
    low: float
    high: float
    edges: list[float]  # in units of s
    means: list[float]  # each bin's mean input, which is subtracted


@dataclass(frozen=True)
class Encoding:
    """Every decision about one column."""

    name: str
    kind: str  # "number", "date", "category" or "ignore"
    reason: str = ""  # why it is ignored
    scales: list[Scale] = field(default_factory=list)
    levels: list[str] = field(default_factory=list)  # each has an input
    rare: list[str] = field(default_factory=list)  # these share one
    has_missing: bool = False
    is_lenient: bool = False  # stray cells count as missing
    form: str = ""  # the numbers' unit, or the dates' order

    @classmethod
    def from_description(cls, fields: dict[str, Any]) -> "Encoding":
        return cls(**{**fields, "scales": [Scale(**scale) for scale in fields["scales"]]})

    @property
    def detail(self) -> str:
        parts = [self.reason or self.form, "missing cells flagged" * self.has_missing]
        if self.kind == "category":
            parts[0] = f"{len(self.levels)} values" + f" and {len(self.rare):,} rare ones" * bool(
                self.rare
            )
        return ", ".join(filter(None, parts))

    @property
    def slots(self) -> int:
        """How many entries of a compact row are this column's."""
        return len(self.scales) + bool(self.codes)

    @property
    def input_names(self) -> list[str]:
        names = []
        for scale in self.scales:
            name = self.name if scale.part == "value" else f"{self.name}, {scale.part}"
            edges = [f"{scale.centre + scale.spread * edge:.4g}" for edge in scale.edges]
            names += [name, *(f"{name}: {a} to {b}" for a, b in pairwise(edges))]
        words = {OTHER: "rare", MISSING: "missing"} | dict(enumerate(self.levels))
        return names + [f"{self.name}: {words[code]}" for code in self.codes]

    @property
    def codes(self) -> list[int]:
        """The values of the column's code that each have a one-hot input."""
        return [*range(len(self.levels)), *[OTHER] * bool(self.rare), *[MISSING] * self.has_missing]


def _parts(kind: str, values: np.ndarray) -> dict[str, np.ndarray]:
    """A number as it is, or a date's place in the year, month, week and day."""
    if kind == "number":
        return {"value": values}
    dates = np.nan_to_num(values).astype(np.int64).astype("datetime64[D]")
    angle = 2 * np.pi * values / 365.2425
    return {
        "value": values,
        "sine of the year": np.sin(angle),
        "cosine of the year": np.cos(angle),
        "day of the month": (dates - dates.astype("datetime64[M]")).astype(float) + 0 * values,
        "day of the week": (np.floor(values) + 3) % 7,
        "time of day": np.round(values % 1 * 86400),
    }


def choose_encoding(
    column: Column, rows: np.ndarray, bins: int, is_robust: bool, is_forecast: bool
) -> Encoding:
    """Decide from the given rows how a column is encoded. A forecast gets no count of days."""
    name, data = column.name, column.data
    if isinstance(data, Labels):
        return _choose_levels(column, data.keys, data.codes[rows])
    values = data[rows]
    present = values[~np.isnan(values)]
    has_missing = len(present) < len(values)
    if len(present) == 0:
        return Encoding(name, "ignore", "empty")
    scales = [
        _choose_scale(part, x, 0 if "year" in part or "month" in part else bins, is_robust)
        for part, x in _parts(column.kind, present).items()
        if x.min() < x.max() and not (is_forecast and column.kind == "date" and part == "value")
    ]
    if not scales and not has_missing:
        return Encoding(name, "ignore", "constant")
    return Encoding(
        name,
        column.kind,
        scales=scales,
        has_missing=has_missing,
        is_lenient=column.is_forced,
        form=column.form,
    )


def _choose_levels(column: Column, keys: list[str], codes: np.ndarray) -> Encoding:
    counts = np.bincount(codes[codes >= 0], minlength=len(keys))
    seen, filled = np.count_nonzero(counts), counts.sum()
    has_missing = bool(filled < len(codes))
    if seen + has_missing < 2:
        return Encoding(column.name, "ignore", "constant" if seen else "empty")
    if is_scattered(codes) and not column.is_forced:
        return Encoding(
            column.name,
            "ignore",
            "an id" if is_named_like_id(column.name) else "free text or an id",
        )
    commonest = np.argsort(-counts, kind="stable")[:MOST_LEVELS]
    is_level = np.zeros(len(keys), bool)
    is_level[commonest] = counts[commonest] >= (1 if seen <= 32 or column.is_forced else 2)
    return Encoding(
        column.name,
        "category",
        levels=[keys[i] for i in np.flatnonzero(is_level)],
        rare=[keys[i] for i in np.flatnonzero(~is_level & (counts > 0))],
        has_missing=has_missing,
    )


def _choose_scale(part: str, values: np.ndarray, bins: int, is_robust: bool) -> Scale:
    low, high = float(values.min()), float(values.max())
    sample = np.sort(values[:: 1 + len(values) // SAMPLE_ROWS])
    if is_robust:
        lower, centre, upper = np.quantile(sample, [0.25, 0.5, 0.75])
        # A column that is mostly one value has little or no range between its quartiles.
        spread = upper - lower or high / 2 - low / 2
    else:
        centre, spread = mean_and_deviation(values)
    sample = scaled(sample, centre, spread)
    edges = sample[np.linspace(0, len(sample) - 1, bins + 1).round().astype(int)]
    edges = np.unique(edges.astype(np.float32)).astype(float)
    if len(edges) < 3:  # one bin would only repeat the number
        edges = edges[:0]
    means = np.clip((sample[:, None] - edges[:-1]) / np.diff(edges), 0, 1).mean(axis=0)
    return Scale(part, float(centre), float(spread), low, high, edges.tolist(), means.tolist())


def mean_and_deviation(values: np.ndarray) -> tuple[float, float]:
    size = np.abs(values).max() or 1  # keeps the squares inside std from overflowing
    return float(size * np.mean(values / size)), float(size * np.std(values / size))


def scaled(values: np.ndarray, centre: Any, spread: Any) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.minimum(np.maximum((values - centre) / spread, -FAR), FAR)


class Compact(NamedTuple):
    matrix: np.ndarray  # [rows, each column's scaled numbers and then its code], float32
    is_unseen: np.ndarray  # whether a row holds a category that training never saw
    is_far: np.ndarray  # or a number further from the training range than that range is wide


def compact(
    encodings: Sequence[Encoding], data: Iterable[np.ndarray | Labels], rows: int
) -> Compact:
    """`data` has one entry for each encoding."""
    matrix = np.empty((rows, sum(e.slots for e in encodings)), np.float32)
    is_unseen, is_far, slots = np.zeros(rows, bool), np.zeros(rows, bool), iter(matrix.T)
    for encoding, values in zip(encodings, data, strict=True):
        if isinstance(values, Labels):
            known = encoding.levels + encoding.rare
            codes = values.codes_among(known, unknown=len(known))
            is_unseen |= codes == len(known)
            next(slots)[:] = np.where(codes < len(encoding.levels), codes, OTHER)
            continue
        parts, is_missing = _parts(encoding.kind, values), np.isnan(values)
        for scale in encoding.scales:
            x, width = parts[scale.part], scale.high - scale.low
            next(slots)[:] = np.where(is_missing, 0, scaled(x, scale.centre, scale.spread))
            if scale.part == "value":
                is_far |= (x < scale.low - width) | (x > scale.high + width)
        if encoding.has_missing:
            next(slots)[:] = np.where(is_missing, MISSING, 0)
    return Compact(matrix, is_unseen, is_far)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Expansion:
    """Compact rows → network inputs. Each input reads one compact number in one of three ways."""

    source: Any  # which number each input reads
    start: Any  # where a bin starts, or the code that an input stands for
    slope: Any  # 1 / a bin's width
    mean: Any
    way: Any
    squash: Any  # 1/9 to squash outliers, or 0

    NUMBER, BIN, CODE = range(3)

    @classmethod
    def of(cls, encodings: Sequence[Encoding], is_robust: bool) -> "Expansion":
        inputs, slot = [], 0
        for encoding in encodings:
            for scale in encoding.scales:
                inputs.append((slot, 0.0, 1.0, 0.0, cls.NUMBER))
                bins = zip(scale.edges, scale.edges[1:], scale.means, strict=False)
                inputs += [(slot, a, 1 / max(b - a, 1e-30), mean, cls.BIN) for a, b, mean in bins]
                slot += 1
            inputs += [(slot, code, 1.0, 0.0, cls.CODE) for code in encoding.codes]
            slot += bool(encoding.codes)
        source, start, slope, mean, way = np.array(inputs, np.float32).T.copy()
        squash = np.float32(1 / 9 if is_robust else 0)
        return cls(source.astype(np.int32), start, slope, mean, way.astype(np.int32), squash)

    @property
    def width(self) -> int:
        return len(self.source)

    def widened(self, width: int) -> "Expansion":
        """With more inputs at the end, which are always 0: bins of slope 0."""

        def pad(array: Any, value: int = 0) -> np.ndarray:
            return np.pad(np.asarray(array), (0, width - self.width), constant_values=value)

        parts = map(pad, (self.source, self.start, self.slope, self.mean))
        return Expansion(*parts, way=pad(self.way, self.BIN), squash=self.squash)  # type: ignore[misc]

    def __call__(self, rows: Array) -> Array:
        picked = jnp.asarray(rows).at[:, self.source]
        x = picked.get(mode="promise_in_bounds", wrap_negative_indices=False)
        start, slope, mean, way = (a[None] for a in (self.start, self.slope, self.mean, self.way))
        number = x * jax.lax.rsqrt(1 + self.squash * x * x)  # s / √(1 + (s/3)²)
        progress = jnp.clip((x - start) * slope, 0, 1) - mean
        is_level = (x == start).astype(x.dtype)
        return jnp.where(way == self.NUMBER, number, jnp.where(way == self.BIN, progress, is_level))
