"""Widen compact rows into network inputs, batch by batch on the device.

A large table is thus never held at the full width of its bins and one-hot vectors.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from handprop.tables.encode.encoding import Encoding, Scale
from handprop.tables.encode.text import NO_ID

NUMBER, BIN, LINE, CODE = range(4)  # the ways to read a compact number


class _Input(NamedTuple):
    """A bin or a line is clip((x − start) slope, 0, top) − mean."""

    source: int
    way: int
    start: float = 0.0
    slope: float = 1.0
    top: float = 1.0
    mean: float = 0.0


def _of_scale(entry: int, scale: Scale) -> list[_Input]:
    inputs = [_Input(entry, NUMBER)]
    for low, high, mean in zip(scale.edges, scale.edges[1:], scale.means, strict=False):
        inputs.append(_Input(entry, BIN, low, 1 / max(high - low, 1e-30), mean=mean))
    if scale.unsquashed:
        low, high, mean, deviation = scale.unsquashed
        top, offset = (high - low) / deviation, (mean - low) / deviation
        inputs.append(_Input(entry, LINE, low, 1 / deviation, top, offset))
    return inputs


def _of_id(entry: int, ids: int) -> _Input:
    """The id as it is. Every negative code becomes NO_ID."""
    return _Input(entry, LINE, start=NO_ID, top=ids, mean=-NO_ID)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Expansion:
    """Compact rows → network inputs. Each field but the last has an entry for each input."""

    source: Any  # which number it reads
    way: Any
    start: Any  # where a bin starts, or the code that the input stands for
    slope: Any
    top: Any
    mean: Any
    squash: Any  # 1/9 to squash outliers, or 0

    @classmethod
    def of(cls, encodings: Sequence[Encoding], is_robust: bool, more: int = 0) -> Expansion:
        """`more` plain numbers follow the columns' entries. The ids for embeddings come last."""
        inputs, ids, entry = [], [], 0
        for encoding in encodings:
            for i, scale in enumerate(encoding.scales):
                inputs += _of_scale(entry + i, scale)
            inputs += [_Input(entry + i, NUMBER) for i in range(len(encoding.words))]
            ids += [_of_id(entry + i, encoding.table_rows) for i in range(encoding.lookups)]
            entry += encoding.entries
            inputs += [_Input(entry - 1, CODE, code) for code in encoding.codes]
        inputs += [_Input(entry + i, NUMBER) for i in range(more)]
        source, way, start, slope, top, mean = np.array(inputs + ids, np.float32).T.copy()
        squash = np.float32(1 / 9 if is_robust else 0)
        return cls(source.astype(np.int32), way.astype(np.int32), start, slope, top, mean, squash)

    @property
    def is_bin(self) -> np.ndarray:
        return np.asarray(self.way) == BIN

    @property
    def width(self) -> int:
        return len(self.source)

    def widened(self, width: int) -> Expansion:
        """With more inputs at the end, which are always 0: bins of slope 0."""

        def pad(name: str) -> np.ndarray:
            value = BIN if name == "way" else 0
            return np.pad(getattr(self, name), (0, width - self.width), constant_values=value)

        return replace(self, **{name: pad(name) for name in _Input._fields})

    def __call__(self, rows: Array) -> Array:
        picked = jnp.asarray(rows).at[:, self.source]
        x = picked.get(mode="promise_in_bounds", wrap_negative_indices=False)
        way, start, slope = self.way[None], self.start[None], self.slope[None]
        number = x * jax.lax.rsqrt(1 + self.squash * x * x)  # s / √(1 + (s/3)²)
        progress = jnp.clip((x - start) * slope, 0, self.top[None]) - self.mean[None]
        is_level = (x == start).astype(x.dtype)
        return jnp.where(way == NUMBER, number, jnp.where(way == CODE, is_level, progress))
