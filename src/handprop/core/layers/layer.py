"""What every kind of layer provides, and the statistics that follow from it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar, Self, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from handprop.core.activations import ACTIVATIONS, Activation

STATIC = {"static": True}  # marks a field as a setting, and not a parameter
SHORT_CUTS = {
    "gradient_sum",
    "squared_gradient_sum",
    "gradient_dot",
    "kronecker_factors",
    "backward_by",
}


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class _Pytree:
    """Makes each subclass a frozen dataclass that JAX can take apart."""

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_dataclass(dataclass(frozen=True)(cls))


class Layer(_Pytree, ABC):
    """A layer turns its input x into z, and its activation turns z into a.

    To add a kind, subclass this. Declare its parameters as fields, and write `sizes`, `forward`,
    `backward` and `gradient` for one sample. The other methods then work as they are, and a kind
    may replace them with faster ones.
    """

    activation: Activation = field(default=ACTIVATIONS["identity"], kw_only=True, metadata=STATIC)

    takes_dropout: ClassVar[bool] = True  # whether training may drop entries of its input

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # A parent's short cuts hold only for the parent's own passes.
        if vars(cls).keys() & {"forward", "backward", "gradient"}:
            for name in SHORT_CUTS - vars(cls).keys():
                setattr(cls, name, getattr(Layer, name))

    @property
    @abstractmethod
    def sizes(self) -> tuple[int, int]:
        """The lengths of x and z. Count axes from the end, since an ensemble adds one in front."""

    @abstractmethod
    def forward(self, x: Array) -> Array:
        """z."""

    @abstractmethod
    def backward(self, x: Array, delta: Array) -> Array:
        """∂L/∂x, from δ = ∂L/∂z."""

    @abstractmethod
    def gradient(self, x: Array, delta: Array) -> Self:
        """∂L/∂θ, as a layer of this kind that holds it in place of its parameters θ."""

    # Batches. `xs` and `deltas` have a row for each sample.

    def gradient_sum(self, xs: Array, deltas: Array) -> Self:
        """The sum of the samples' gradients."""
        each = jax.vmap(self.gradient)(xs, deltas)
        return jax.tree.map(lambda gradients: gradients.sum(axis=0), each)

    def squared_gradient_sum(self, xs: Array, deltas: Array) -> Self:
        """The sum of their squares, where each sample has k deltas: [batch, k, out]."""
        each = jax.vmap(jax.vmap(self.gradient, (None, 0)))(xs, deltas)
        return jax.tree.map(lambda gradients: jnp.sum(gradients**2, axis=(0, 1)), each)

    def gradient_dot(self, x1: Array, delta1: Array, x2: Array, delta2: Array) -> Array:
        """The dot product of two samples' gradients. Norms and kernels are `vmap`s of this."""
        return flat(self.gradient(x1, delta1)) @ flat(self.gradient(x2, delta2))

    def kronecker_factors(self, xs: Array, deltas: Array) -> tuple[Array, Array]:
        """K-FAC's two factors, for deltas [batch, k, out]. By default, 1 and the exact block."""
        each = jax.vmap(jax.vmap(lambda x, delta: flat(self.gradient(x, delta)), (None, 0)))
        return jnp.ones((1, 1), deltas.dtype), second_moment(each(xs, deltas))

    # What the rest of the library asks of a kind.

    def backward_by(self, rule: Callable[[Array], Array], x: Array, delta: Array) -> Array:
        """What a learning rule sends down. `rule` takes the matrix W of the Wᵀ δ it replaces.

        A kind that has no such matrix leaves this out.
        """
        raise NotImplementedError

    def checked_through(self, xs: np.ndarray) -> np.ndarray | None:
        """Refuse rows that this kind cannot take, and return the columns that begin z unchanged.

        `xs` holds the first columns of the input, as far as they are known before the pass.
        """
        return None

    @property
    def kind(self) -> str:
        return type(self).__name__

    @property
    def label(self) -> str:
        name = self.activation.name
        return self.kind if name == "identity" else f"{self.kind} {name}"

    @property
    def stack_shape(self) -> tuple[int, ...] | None:
        """The axes that an ensemble has put before the parameters, or None if it cannot tell."""
        return None


def flat(layer: Layer) -> Array:
    """The layer's parameters as one vector."""
    arrays = [array.ravel() for array in jax.tree.leaves(layer)]
    return jnp.concatenate(arrays) if arrays else jnp.zeros(0, int)


def second_moment(vectors: Array) -> Array:
    """Σ v vᵀ over all leading axes, divided by the length of the first."""
    return jnp.einsum("...i,...j->ij", vectors / len(vectors), vectors)
