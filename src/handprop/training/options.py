"""The keyword arguments that `fit` and `fit_ensemble` share, and the checks among them."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import jax
from jax import Array

from handprop.core.losses import Loss
from handprop.core.network import Network
from handprop.interface.checks import expect_count
from handprop.training.loop import Record
from handprop.training.result import FitResult
from handprop.training.rows import Transform
from handprop.training.state import TrainState


@dataclass(frozen=True, kw_only=True)
class Options:
    """As the user gave them. `fit` describes each."""

    loss: str | Loss
    optimizer: Any
    epochs: int
    batch_size: Any
    key: Array | None
    shuffle: bool
    weights: Any
    dropout: Any
    validation: Any
    validation_loss: str | Loss | None
    patience: int | None
    keep_best: bool
    rule: Any
    transform: Transform | None
    record: Record | None
    callback: Callable[[FitResult], bool | None] | None
    state: TrainState | None
    mesh: Any

    @classmethod
    def among(cls, arguments: dict[str, Any]) -> Options:
        return cls(**{field.name: arguments[field.name] for field in fields(cls)})

    def expect_valid(self, net: Network) -> None:
        expect_count(self.epochs, "epochs", least=0)
        if self.patience is not None:
            expect_count(self.patience, "patience")
            if self.validation is None:
                raise ValueError("patience watches the validation loss: pass validation=(xs, ys)")
        if self.state is not None:
            _expect_state_of(net, self.state)
        has_seed = self.key is not None or (self.state is not None and self.state.seed is not None)
        if not has_seed and (self.shuffle or self.dropout is not None):
            raise ValueError(
                "shuffling and dropout need key=jax.random.key(seed). For neither, pass"
                " shuffle=False"
            )


def _expect_state_of(net: Network, state: TrainState) -> None:
    if not isinstance(state, TrainState):
        raise TypeError(f"state must be an earlier result's .state, not {type(state).__name__}")
    saved, given = (
        (jax.tree.structure(each), each.dtype, [array.shape for array in jax.tree.leaves(each)])
        for each in (state.network, net)
    )
    if saved != given:
        raise ValueError(f"the state is for this network:\n{state.network}\nbut got this:\n{net}")
