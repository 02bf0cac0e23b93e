"""A network is its layers, first to last. As a pytree, it holds their parameters alone."""

import math
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np


@jax.tree_util.register_dataclass
@dataclass(frozen=True, repr=False)
class Network:
    """What `init`, `build` and `from_weights` make. Gradients and updates have this type too."""

    layers: tuple[Any, ...]  # each is a `Layer`, whose parameters depend on its kind

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of inputs, then each layer's number of units."""
        return self.layers[0].sizes[0], *(layer.sizes[1] for layer in self.layers)

    @property
    def dtype(self) -> np.dtype:
        return jax.dtypes.canonicalize_dtype(jax.tree.leaves(self)[0].dtype)

    @property
    def stack_shape(self) -> tuple[int, ...] | None:
        """() for one network, and (members,) for a stack. None if no layer can tell."""
        shapes = (layer.stack_shape for layer in self.layers)
        return next((shape for shape in shapes if shape is not None), None)

    @property
    def parameter_count(self) -> int:
        """Of one network, even in a stack."""
        total = sum(math.prod(array.shape) for array in jax.tree.leaves(self))
        return total // math.prod(self.stack_shape or ())

    def __repr__(self) -> str:
        try:
            stack = "".join(f"{members} × " for members in self.stack_shape or ())
            lines = [f"Network: {stack}{self.parameter_count:,} {self.dtype} parameters"]
            for i, layer in enumerate(self.layers):
                inputs, units = layer.sizes
                lines.append(f"  layer {i}: {inputs:>5} → {units:<5} {layer.activation.name}")
        except (AttributeError, IndexError):  # JAX puts other things than weights in a pytree
            return f"Network({self.layers!r})"
        return "\n".join(lines)
