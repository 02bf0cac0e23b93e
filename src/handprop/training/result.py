"""What training returns, or raises."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from handprop.core.network import Network
from handprop.training.state import TrainState


@dataclass(frozen=True, repr=False)
class FitResult:
    """The end of a run or, in a callback, the run so far. An ensemble's has a member axis first."""

    network: Network  # the best weights if those were kept, or else the last
    history: dict[str, Any]  # one entry per epoch of this call
    state: TrainState  # pass it back as `state=` to continue
    diverged: Any = False  # for an ensemble, whether each member did
    is_leader: bool = True  # of several processes that share a run, only the first is

    @property
    def epochs(self) -> int:
        """How many epochs this call has run."""
        return int(self.history["loss"].shape[-1])

    @property
    def best_epoch(self) -> Any:
        """The epoch with the lowest validation loss, counted from 1 over the whole run."""
        if "validation_loss" not in self.history or self.state.best is None:
            return None
        return np.asarray(self.state.best.epoch).tolist()

    @property
    def device(self) -> Any:
        """Where the weights are: without a mesh, the device that trained them."""
        return self.state.network.first_array.device

    def __repr__(self) -> str:
        return f"FitResult(sizes={self.network.sizes}, epochs={self.epochs}, device={self.device})"


class DivergenceError(FloatingPointError):
    """Raised by training when the loss or a weight stops being finite."""

    @classmethod
    def at(cls, when: str) -> DivergenceError:
        return cls(
            f"training diverged in {when}: the loss or a weight is no longer finite. The likely"
            " cause is a learning rate that is too high, or inputs or targets far from unit"
            " scale, which saturate the outputs"
        )
