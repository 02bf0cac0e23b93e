"""The default model's update: Adam or SGD, with a refinement for each kind of layer."""

from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from handprop.core.layers import Embedding
from handprop.core.network import Network
from handprop.training.optimizers import Adam, Rate, Sgd

MUON_SIZE = 0.2  # the root mean square of its step, which is about that of Adam's


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class TableOptimizer:
    """The settings are leaves, so that one compiled program trains every candidate."""

    inner: Adam | Sgd  # with a rate of 1, so that it gives only the direction
    rate: Rate
    weight_decay: Any
    embedding_decay: Any
    embedding_gains: Any  # for each embedding, how fast it moves
    lasso: Any  # [inputs]: on each weight of the first dense layer
    group_lasso: Any  # [inputs]: on all of one input's weights together
    gains: Any  # [units, inputs]: how fast each weight of the first dense layer moves
    is_muon: bool = field(metadata={"static": True})

    def init(self, net: Network) -> Any:
        return self.inner.init(net)

    def update(self, grads: Network, state: Any, net: Network) -> tuple[Network, Any]:
        eta = self.rate(state.step) if callable(self.rate) else self.rate
        directions, state = self.inner.update(grads, state, net)
        first, last = first_dense(net), len(net.layers) - 1
        updates = []
        for i, layer in enumerate(net.layers):
            direction = directions.layers[i]
            if i < first:
                step = self.embedding_gains[i] * direction.weight
                step = eta * (step - self.embedding_decay * layer.weight)
                updates.append(replace(layer, weight=step))
                continue

            step = direction.weight
            if self.is_muon and first < i < last:
                ahead = 0.9 * state.mean.layers[i].weight + 0.1 * grads.layers[i].weight
                step = -MUON_SIZE * orthogonalised(ahead)
            step = eta * (step - self.weight_decay * layer.weight)
            if i == first:
                moved = layer.weight + self.gains * step
                step = self._pruned(moved, eta) - layer.weight
            # The last bias holds the usual answer, which should not be pulled to zero.
            bias_decay = 0 if i == last else self.weight_decay
            bias_step = eta * (direction.bias - bias_decay * layer.bias)
            updates.append(replace(layer, weight=step, bias=bias_step))
        return replace(net, layers=tuple(updates)), state

    def _pruned(self, weights: Array, eta: Any) -> Array:
        """Each weight moves toward zero and stops there, and so does each input's set of them."""
        pull = self.gains * eta * self.lasso[None]
        weights = weights - jnp.clip(weights, -pull, pull)
        size = jnp.sqrt(jnp.mean(weights**2, axis=0) + 1e-20)
        return weights * jnp.maximum(0, 1 - self.gains * (eta * self.group_lasso / size)[None])


def first_dense(net: Network) -> int:
    """The embeddings come before it."""
    return sum(isinstance(layer, Embedding) for layer in net.layers)


def orthogonalised(matrix: Array) -> Array:
    """Muon's step (Jordan and others, 2024), with a root mean square of 1.

    Each round of the polynomial brings the singular values nearer to each other, so that weak
    directions are learnt as fast as strong ones.
    """
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T

    def one_round(_: Array, x: Array) -> Array:
        gram = x @ x.T
        return 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x

    x = jax.lax.fori_loop(0, 3, one_round, matrix / (jnp.linalg.norm(matrix) + 1e-12))
    return x / (jnp.sqrt(jnp.mean(x * x)) + 1e-12)
