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
from .research.block import apply
from .research.curvature import gauss_newton_diagonal, input_jacobian, kfac, ntk
from .research.per_example import PerExample, per_example
from .research.rules import alignment, direct_feedback_alignment, feedback_alignment, sign_symmetry
from .research.vital_signs import gradient_sizes
from .saving import load, save
from .storage.checkpoints import checkpoint
from .training.ensemble import fit_ensemble, stack, unstack
from .training.fit import fit
from .training.inference import evaluate, predict
from .training.optimizers import adam, adamw, sgd
from .training.result import DivergenceError, FitResult
from .training.schedules import cosine_schedule, exponential_schedule
from .training.step import TrainState, init_state, train_step
from .views.explanation import Explanation, explain
from .views.subjects import report

__version__: str
__all__ = [
    "ACTIVATIONS",
    "Activation",
    "DivergenceError",
    "Explanation",
    "FitResult",
    "GradientReport",
    "Layer",
    "Loss",
    "Network",
    "PerExample",
    "Signals",
    "Trace",
    "TrainState",
    "adam",
    "adamw",
    "alignment",
    "apply",
    "backprop",
    "backpropagation",
    "backward",
    "binary_cross_entropy",
    "check_activation",
    "check_gradients",
    "checkpoint",
    "cosine_schedule",
    "cross_entropy",
    "direct_feedback_alignment",
    "elementwise",
    "evaluate",
    "explain",
    "exponential_schedule",
    "feedback_alignment",
    "fit",
    "fit_ensemble",
    "flatten",
    "forward",
    "from_weights",
    "gauss_newton_diagonal",
    "gradient_sizes",
    "gradients",
    "init",
    "init_state",
    "input_jacobian",
    "kfac",
    "load",
    "loss_and_grad",
    "ntk",
    "per_example",
    "predict",
    "report",
    "save",
    "sgd",
    "sign_symmetry",
    "squared_error",
    "stack",
    "train_step",
    "unflatten",
    "unstack",
]
