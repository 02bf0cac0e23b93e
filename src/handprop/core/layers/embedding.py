"""An embedding: each id in the input picks one row of a table."""

from collections.abc import Callable
from dataclasses import field, replace
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from handprop.core.layers.layer import STATIC, Layer, second_moment


class Embedding(Layer):
    """z is the entries of x that are no ids, and then the vectors. `embedding` describes one.

    Each vector is a sum of rows, v = Σ s W[id]. Usually it has one id, whose share s is 1. In an
    average, one vector has all n ids, each with the share 1/n. Padding has the share 0.
    """

    weight: Array  # W [ids, width]
    inputs: int = field(metadata=STATIC)  # the length of x
    positions: tuple[int, ...] = field(metadata=STATIC)  # where x holds ids
    average: bool = field(default=False, metadata=STATIC)
    padding: int | None = field(default=None, metadata=STATIC)  # the id that stands for none

    takes_dropout: ClassVar[bool] = False

    def forward(self, x: Array) -> Array:
        ids, shares = self._ids_and_shares(x)
        vectors = jnp.einsum("vi,viw->vw", shares, jnp.asarray(self.weight)[ids])  # Σ s W[id]
        return jnp.concatenate([x[self._passed], vectors.ravel()])

    def backward(self, x: Array, delta: Array) -> Array:
        # An id has no slope. The other entries went through unchanged, and so do their deltas.
        return jnp.zeros_like(x).at[self._passed].set(delta[: len(self._passed)])

    def gradient(self, x: Array, delta: Array) -> Self:
        return self._with_rows(*self._terms(x, delta))  # ∂L/∂W[id] = Σ s δ

    def _ids_and_shares(self, x: Array) -> tuple[Array, Array]:
        """Both are [vectors, ids in each]. Under jit, a number that is no id has the share NaN."""
        self.expect_exact_ids(x.dtype)
        numbers = x[np.array(self.positions)].reshape(self._vectors, -1)
        is_id, is_padding = self._kinds(numbers)
        counts = jnp.maximum(1, is_id.sum(axis=1, keepdims=True))
        shares = jnp.where(is_id | is_padding, is_id / counts, jnp.nan)
        return jnp.where(is_id, numbers, 0).astype(jnp.int32), shares.astype(x.dtype)

    def _kinds(self, numbers: Any) -> tuple[Any, Any]:
        is_padding = numbers == (np.nan if self.padding is None else self.padding)
        is_row = (numbers >= 0) & (numbers < self.weight.shape[-2]) & (numbers == numbers.round())
        return is_row & ~is_padding, is_padding

    def _of_vectors(self, delta: Array) -> Array:
        """[..., vectors, width]: the part of δ that belongs to each vector."""
        return delta[..., len(self._passed) :].reshape(*delta.shape[:-1], self._vectors, -1)

    def _terms(self, x: Array, delta: Array) -> tuple[Array, Array]:
        """Each position's id, and the s δ that it adds to that row's gradient."""
        ids, shares = self._ids_and_shares(x)
        terms = shares[..., None] * self._of_vectors(delta)[:, None]
        return ids.ravel(), terms.reshape(ids.size, -1)

    def _with_rows(self, ids: Array, terms: Array) -> Self:
        """A table of zeros, with each term added to its id's row."""
        wide = jnp.promote_types(terms.dtype, jnp.float32)  # a long sum stalls in 16 bits
        table = jnp.zeros(self.weight.shape, wide).at[ids].add(terms.astype(wide))
        return replace(self, weight=table.astype(terms.dtype))

    # Short cuts, which never build a table for one sample.

    def gradient_sum(self, xs: Array, deltas: Array) -> Self:
        return self._with_rows(*jax.vmap(self._terms)(xs, deltas))

    def squared_gradient_sum(self, xs: Array, deltas: Array) -> Self:
        def squares(x: Array, delta: Array) -> tuple[Array, Array]:
            ids, terms = self._terms(x, delta)
            totals = (ids[:, None] == ids[None]).astype(terms.dtype) @ terms  # an id may repeat
            return ids, terms * totals  # over one id's positions, this adds up to its total²

        return self._with_rows(*jax.vmap(jax.vmap(squares, (None, 0)))(xs, deltas))

    def gradient_dot(self, x1: Array, delta1: Array, x2: Array, delta2: Array) -> Array:
        ids2, shares2 = self._ids_and_shares(x2)

        def of_position(position: tuple[Array, Array]) -> Array:
            id1, term1 = position  # two terms meet only if they are in the same row
            return jnp.sum(shares2 * (ids2 == id1), axis=1) @ (self._of_vectors(delta2) @ term1)

        # A few positions at a time, so that a long list of ids stays within memory.
        return jax.lax.map(of_position, self._terms(x1, delta1), batch_size=8).sum()

    def kronecker_factors(self, xs: Array, deltas: Array) -> tuple[Array, Array]:
        """As for a dense layer on one-hot ids, but the first factor is only its diagonal."""
        ids, shares = jax.vmap(self._ids_and_shares)(xs)
        totals = jnp.sum((ids[..., None] == ids[..., None, :]) * shares[..., None, :], axis=-1)
        squares = jnp.zeros(len(self.weight), shares.dtype).at[ids].add(shares * totals)
        return squares / (len(xs) * self._vectors), second_moment(self._of_vectors(deltas))

    def backward_by(self, rule: Callable[[Array], Array], x: Array, delta: Array) -> Array:
        return self.backward(x, delta)  # it passes no weight, so there is nothing to replace

    def expect_exact_ids(self, dtype: np.dtype) -> None:
        if self.weight.shape[-2] > 2 ** (jnp.finfo(dtype).nmant + 1):
            raise ValueError(f"{dtype} cannot tell {self.weight.shape[-2]:,} ids apart")

    def checked_through(self, xs: np.ndarray) -> np.ndarray:
        positions = [position for position in self.positions if position < xs.shape[1]]
        numbers = xs[:, np.array(positions, int)].astype(float)
        is_id, is_padding = self._kinds(numbers)
        if (is_wrong := ~is_id & ~is_padding).any():
            row, place = np.argwhere(is_wrong)[0]
            raise ValueError(
                f"row {row} holds {float(numbers[row, place]):.10g} at position {positions[place]},"
                f" but the ids are whole numbers from 0 to {len(self.weight) - 1}. If it stands for"
                " no id, give the embedding padding="
            )
        return xs[:, self._passed[self._passed < xs.shape[1]]]

    @property
    def _passed(self) -> np.ndarray:
        return np.setdiff1d(np.arange(self.inputs), self.positions)

    @property
    def _vectors(self) -> int:
        return 1 if self.average else len(self.positions)

    @property
    def sizes(self) -> tuple[int, int]:
        passed = self.inputs - len(self.positions)
        return self.inputs, passed + self._vectors * self.weight.shape[-1]

    @property
    def stack_shape(self) -> tuple[int, ...]:
        return self.weight.shape[:-2]
