"""The default model's settings. They follow a table's size and validation scores, nothing else."""

import math
from dataclasses import asdict, dataclass, replace
from itertools import pairwise
from typing import Any

from handprop.core.activations import ACTIVATIONS, Activation
from handprop.core.checks import as_setting, expect_count, look_up
from handprop.tables.target import Target

MOST_PARAMETERS = 200_000_000  # over all members
MOST = {"members": 1000, "bins": 256, "batch_size": 2**31 - 1, "epochs": 10**7, "seed": 2**32 - 1}
CHOICES = {
    "loss": ("squared_error", "cross_entropy", "binary_cross_entropy"),
    "optimizer": ("adamw", "adam", "sgd"),
    "schedule": ("cosine", "constant"),
    "scaling": ("robust", "standard"),
}
SCOUTS = 2  # members that train first, and show how soon this table overfits
EARLY = 0.4  # a best epoch before this share of the run is a sign of noisy targets


@dataclass(frozen=True)
class Settings:
    """None means: choose it to suit the table."""

    layers: Any = None
    activation: Any = None
    loss: Any = None
    optimizer: Any = None
    rate: Any = None
    momentum: Any = None
    schedule: Any = None
    batch_size: Any = None
    epochs: Any = None
    dropout: Any = None
    weight_decay: Any = None
    label_smoothing: Any = None
    members: Any = None
    bins: Any = None
    scaling: Any = None
    validation_fraction: Any = None
    seed: Any = 0

    def __post_init__(self) -> None:
        """Check each setting, and make it a plain value that JSON can hold."""
        for name, value in self.given().items():
            what = name.replace("_", " ")
            if name == "layers":
                value = list(value) if hasattr(value, "__iter__") else [value]
                for size in value:
                    expect_count(size, "each layer's size")
                value = tuple(map(int, value))
            elif name == "activation":
                value = look_up(str(value), ACTIVATIONS, Activation).name
            elif name in CHOICES:
                if value not in CHOICES[name]:
                    raise ValueError(
                        f"unknown {what} {value!r}: choose from {', '.join(CHOICES[name])}"
                    )
            elif name in MOST:
                expect_count(value, what, least=0 if name in ("bins", "seed") else 1)
                if (value := int(value)) > MOST[name]:
                    raise ValueError(f"{what} is {value:,}, and the limit is {MOST[name]:,}")
            else:
                value = as_setting(value, what, math.inf if name in ("rate", "weight_decay") else 1)
            object.__setattr__(self, name, value)
        if self.rate == 0:
            raise ValueError("the rate must be above zero, or nothing is learnt")

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}


def choose_bins(wishes: Settings, rows: int, numbers: int) -> int:
    """Bins are the largest single gain, but each costs an input and needs rows to fill it."""
    if wishes.bins is not None:
        return wishes.bins
    bins = min(24, rows // 25, 600 // max(1, numbers))
    return bins if bins >= 3 else 0


def complete(wishes: Settings, rows: int, inputs: int, target: Target) -> Settings:
    """Fill in what the user left open."""
    loss = wishes.loss or ("cross_entropy" if target.classes else "squared_error")
    if not target.classes and loss != "squared_error":
        raise ValueError(f"{loss} is for classes, but the task is a regression")
    if wishes.label_smoothing and loss != "cross_entropy":
        raise ValueError("label smoothing needs classes and the cross_entropy loss")
    # Smoothing must not drown a rare class, and needs validation rows to be calibrated away.
    is_smoothed = loss == "cross_entropy" and wishes.validation_fraction != 0
    smoothing = float(f"{min(0.1, 1 - max(target.shares)):.1g}") if is_smoothed else 0
    batch_size = wishes.batch_size or (32 if rows < 200 else 128 if rows < 100_000 else 256)
    rows_seen = 128 * 1000 * math.sqrt(rows / 3000)  # grows more slowly than the rows
    optimizer = wishes.optimizer or "adamw"
    default = Settings(
        layers=_layers(rows, len(target.classes)),
        activation="gelu",
        loss=loss,
        optimizer=optimizer,
        rate=(0.05 if optimizer == "sgd" else 0.015) * min(1, math.sqrt(batch_size / 128)),
        momentum=0.9,
        schedule="cosine",
        batch_size=batch_size,
        epochs=min(200, max(4, round(rows_seen / rows))),
        dropout=0.1,
        weight_decay=0.1 if optimizer == "adamw" else 0,
        label_smoothing=smoothing,
        members=6 if rows < 100_000 else 4,
        scaling="robust",
        validation_fraction=0
        if rows < 20
        else 0.2
        if rows < 300
        else 0.1
        if rows < 100_000
        else 0.02,
    )
    settings = replace(default, **wishes.given())
    parameters = settings.members * parameter_count(settings, inputs, target)
    if parameters > MOST_PARAMETERS:
        raise ValueError(
            f"the model would have {parameters:,} parameters, and the limit is {MOST_PARAMETERS:,}:"
            " choose smaller --layers, or fewer --members, --bins or columns"
        )
    return settings


def parameter_count(settings: Settings, inputs: int, target: Target) -> int:
    """Of one member."""
    sizes = [inputs, *settings.layers, max(1, len(target.classes))]
    return sum((m + 1) * n for m, n in pairwise(sizes))


def _layers(rows: int, classes: int) -> tuple[int, int]:
    if classes > 2:
        return (128, 128) if rows < 10_000 else (256, 128)
    return (64, 64) if rows < 5000 else (128, 64) if rows < 100_000 else (128, 128)


def revised(settings: Settings, wishes: Settings, best_epochs: list[int] | None) -> Settings:
    """Settings for the later members. If the scouts overfit early: a short, firmly reined run."""
    if best_epochs is None or sum(best_epochs) >= EARLY * settings.epochs * len(best_epochs):
        return settings
    reined = replace(
        settings,
        epochs=max(4, round(EARLY * settings.epochs)),
        dropout=0.3,
        weight_decay=5 * settings.weight_decay,
    )
    return replace(reined, **wishes.given())
