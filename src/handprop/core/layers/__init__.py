"""The kinds of layer. Each has its backward pass beside its forward pass. Start with dense.py."""

from handprop.core.layers.activate import Activate
from handprop.core.layers.dense import Dense
from handprop.core.layers.embedding import Embedding
from handprop.core.layers.layer_norm import LayerNorm

KINDS = {kind.__name__: kind for kind in (Dense, LayerNorm, Embedding, Activate)}


def is_built_in_kind(layer: object) -> bool:
    return KINDS.get(type(layer).__name__) is type(layer)
