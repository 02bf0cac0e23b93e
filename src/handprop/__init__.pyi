from .core.activations import ACTIVATIONS, Activation, elementwise
from .core.backprop import (
    Signals,
    Trace,
    backprop,
    backpropagation,
    backward,
    forward,
    gradients,
)
from .core.batch import loss_and_grad
from .core.check_gradients import check_gradients
from .core.check_report import GradientReport
from .core.check_slopes import check_activation
from .core.losses import Loss, binary_cross_entropy, cross_entropy, squared_error
from .core.network import Layer, Network, flatten, from_weights, init, unflatten
from .storage import load, save
from .training.ensemble import fit_ensemble, stack, unstack
from .training.fit import fit
from .training.inference import evaluate, predict
from .training.optimizers import adam, adamw, sgd
from .training.result import DivergenceError, FitResult
from .training.schedules import cosine_schedule, exponential_schedule
from .training.step import TrainState, init_state, train_step

__version__: str
__all__ = [
    "ACTIVATIONS",
    "Activation",
    "DivergenceError",
    "FitResult",
    "GradientReport",
    "Layer",
    "Loss",
    "Network",
    "Signals",
    "Trace",
    "TrainState",
    "adam",
    "adamw",
    "backprop",
    "backpropagation",
    "backward",
    "binary_cross_entropy",
    "check_activation",
    "check_gradients",
    "cosine_schedule",
    "cross_entropy",
    "elementwise",
    "evaluate",
    "exponential_schedule",
    "fit",
    "fit_ensemble",
    "flatten",
    "forward",
    "from_weights",
    "gradients",
    "init",
    "init_state",
    "load",
    "loss_and_grad",
    "predict",
    "save",
    "sgd",
    "squared_error",
    "stack",
    "train_step",
    "unflatten",
    "unstack",
]
