from .checking.gradients import check_gradients
from .checking.report import GradientReport
from .checking.slopes import check_activation
from .core.activations import ACTIVATIONS, Activation, elementwise
from .core.backprop import Signals, Trace
from .core.layers.dense import Dense
from .core.layers.embedding import Embedding
from .core.layers.layer import Layer
from .core.layers.layer_norm import LayerNorm
from .core.losses import Loss
from .core.network import Network
from .exporting.export import export
from .interface.building import (
    activate,
    build,
    dense,
    embedding,
    freeze,
    layer_norm,
    residual,
    slice_layers,
)
from .interface.losses import binary_cross_entropy, cross_entropy, squared_error
from .interface.networks import flatten, from_weights, init, unflatten
from .interface.own_functions import backpropagation
from .interface.passes import backprop, backward, forward, gradients, loss_and_grad
from .research.block import apply
from .research.curvature import gauss_newton_diagonal, input_jacobian, kfac, ntk
from .research.per_example import PerExample, per_example
from .research.rules import alignment, direct_feedback_alignment, feedback_alignment, sign_symmetry
from .research.vital_signs import gradient_sizes
from .saving import load, save
from .storage.checkpoints import checkpoint
from .training.fit import fit, fit_ensemble
from .training.levenberg_marquardt import levenberg_marquardt
from .training.members import stack, unstack
from .training.natural_gradient import natural_gradient
from .training.optimizers import adam, adamw, sgd
from .training.prediction import evaluate, predict
from .training.result import DivergenceError, FitResult
from .training.schedules import cosine_schedule, exponential_schedule
from .training.state import TrainState, init_state
from .training.step import train_step
from .views.explanation import Explanation, explain, explain_row
from .views.subjects import report

__version__: str
__all__ = [
    "ACTIVATIONS",
    "Activation",
    "Dense",
    "DivergenceError",
    "Embedding",
    "Explanation",
    "FitResult",
    "GradientReport",
    "Layer",
    "LayerNorm",
    "Loss",
    "Network",
    "PerExample",
    "Signals",
    "Trace",
    "TrainState",
    "activate",
    "adam",
    "adamw",
    "alignment",
    "apply",
    "backprop",
    "backpropagation",
    "backward",
    "binary_cross_entropy",
    "build",
    "check_activation",
    "check_gradients",
    "checkpoint",
    "cosine_schedule",
    "cross_entropy",
    "dense",
    "direct_feedback_alignment",
    "elementwise",
    "embedding",
    "evaluate",
    "explain",
    "explain_row",
    "exponential_schedule",
    "export",
    "feedback_alignment",
    "fit",
    "fit_ensemble",
    "flatten",
    "forward",
    "freeze",
    "from_weights",
    "gauss_newton_diagonal",
    "gradient_sizes",
    "gradients",
    "init",
    "init_state",
    "input_jacobian",
    "kfac",
    "layer_norm",
    "levenberg_marquardt",
    "load",
    "loss_and_grad",
    "natural_gradient",
    "ntk",
    "per_example",
    "predict",
    "report",
    "residual",
    "save",
    "sgd",
    "sign_symmetry",
    "slice_layers",
    "squared_error",
    "stack",
    "train_step",
    "unflatten",
    "unstack",
]
