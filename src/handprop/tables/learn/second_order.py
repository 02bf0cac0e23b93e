"""The settings for a table of a smooth function, which a second-order optimizer learns.

These optimizers move all the weights together, so they get one plain kind of network.
"""

from typing import Any

from handprop.training.levenberg_marquardt import levenberg_marquardt
from handprop.training.natural_gradient import natural_gradient

NAMES = "levenberg_marquardt", "natural_gradient"
UNUSED = "rate", "momentum", "schedule", "weight_decay", "lasso"


def is_second_order(given: dict[str, Any]) -> bool:
    return given.get("optimizer") in NAMES


def defaults(given: dict[str, Any], rows: int, loss: str, length: float) -> dict[str, Any]:
    """How they differ from the usual ones. The training is `length` times as long as usual."""
    name = given["optimizer"]
    if unused := [setting for setting in UNUSED if setting in given]:
        raise ValueError(f"{name} takes no {unused[0].replace('_', ' ')}: leave that option out")
    own: dict[str, Any]
    if name == "natural_gradient":
        own = {"layers": [64, 64], "batch_size": 256, "epochs": max(5, min(1000, 10**6 / rows))}
    elif loss == "squared_error":
        own = {"layers": [20, 20], "batch_size": rows, "epochs": 100}
    else:
        raise ValueError(
            f"levenberg_marquardt is for squared_error, and not {loss}: use natural_gradient"
        )
    own["epochs"] = round(length * own["epochs"])
    return own | dict.fromkeys(UNUSED) | {"activation": "tanh"}


def optimizer_named(name: str) -> Any:
    return natural_gradient() if name == "natural_gradient" else levenberg_marquardt()
