"""A network is its layers, first to last. As a pytree, it holds their parameters alone."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import jax
import numpy as np

from handprop.core.layers.layer import STATIC


@jax.tree_util.register_dataclass
@dataclass(frozen=True, repr=False)
class Network:
    """What `init`, `build` and `from_weights` make. Gradients and updates have this type too."""

    layers: tuple[Any, ...]  # each is a `Layer`, whose parameters depend on its kind
    # Residual blocks. Each (start, stop) adds the input of layers[start:stop] to their output.
    skips: tuple[tuple[int, int], ...] = field(default=(), metadata=STATIC)
    frozen: tuple[int, ...] = field(default=(), metadata=STATIC)  # the layers that do not learn

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        """The number of inputs, then each layer's number of units."""
        return self.layers[0].sizes[0], *(layer.sizes[1] for layer in self.layers)

    @cached_property
    def first_array(self) -> Any:
        """It shows the network's dtype and device."""
        return jax.tree.leaves(self)[0]

    @property
    def dtype(self) -> np.dtype:
        return jax.dtypes.canonicalize_dtype(self.first_array.dtype)

    @cached_property
    def stack_shape(self) -> tuple[int, ...] | None:
        """() for one network, and (members,) for a stack. None if no layer can tell."""
        shapes = (layer.stack_shape for layer in self.layers)
        return next((shape for shape in shapes if shape is not None), None)

    @cached_property
    def parameter_count(self) -> int:
        """Of one network, even in a stack."""
        total = sum(math.prod(array.shape) for array in jax.tree.leaves(self))
        return total // math.prod(self.stack_shape or ())

    def __repr__(self) -> str:
        try:
            stack = "".join(f"{members} × " for members in self.stack_shape or ())
            lines = [f"Network: {stack}{self.parameter_count:,} {self.dtype} parameters"]
            lines += [self._line(i) for i in range(len(self.layers))]
        except AttributeError, IndexError:  # JAX puts other things than weights in a pytree
            return f"Network({self.layers!r})"
        return "\n".join(lines)

    def _line(self, i: int) -> str:
        layer, (inputs, units) = self.layers[i], self.layers[i].sizes
        notes = [
            layer.label,
            *(f"plus the input of layer {a}" for a, b in self.skips if b == i + 1),
        ]
        if i in self.frozen:
            notes.append("frozen")
        return f"  layer {i}: {inputs:>5} → {units:<5} {', '.join(notes)}"
