"""Widen compact rows into network inputs, batch by batch on the device.

A large table is thus never held at the full width of its bins and one-hot vectors.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from handprop.tables.encode.encoding import Encoding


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
    def of(cls, encodings: Sequence[Encoding], is_robust: bool, more: int = 0) -> "Expansion":
        """`more` plain numbers follow the columns' entries."""
        inputs, entry = [], 0
        for encoding in encodings:
            for scale in encoding.scales:
                inputs.append((entry, 0.0, 1.0, 0.0, cls.NUMBER))
                bins = zip(scale.edges, scale.edges[1:], scale.means, strict=False)
                inputs += [(entry, a, 1 / max(b - a, 1e-30), mean, cls.BIN) for a, b, mean in bins]
                entry += 1
            for _ in encoding.words:
                inputs.append((entry, 0.0, 1.0, 0.0, cls.NUMBER))
                entry += 1
            inputs += [(entry, code, 1.0, 0.0, cls.CODE) for code in encoding.codes]
            entry += bool(encoding.codes)
        inputs += [(entry + i, 0.0, 1.0, 0.0, cls.NUMBER) for i in range(more)]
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

    def without(self, is_hidden: np.ndarray) -> "Expansion":
        """With those inputs always 0."""
        slope, mean = np.where(is_hidden, 0, self.slope), np.where(is_hidden, 0, self.mean)
        return replace(self, slope=slope, mean=mean, way=np.where(is_hidden, self.BIN, self.way))

    def __call__(self, rows: Array) -> Array:
        picked = jnp.asarray(rows).at[:, self.source]
        x = picked.get(mode="promise_in_bounds", wrap_negative_indices=False)
        start, slope, mean, way = (a[None] for a in (self.start, self.slope, self.mean, self.way))
        number = x * jax.lax.rsqrt(1 + self.squash * x * x)  # s / √(1 + (s/3)²)
        progress = jnp.clip((x - start) * slope, 0, 1) - mean
        is_level = (x == start).astype(x.dtype)
        return jnp.where(way == self.NUMBER, number, jnp.where(way == self.BIN, progress, is_level))
