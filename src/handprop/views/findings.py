"""Plain sentences for what went wrong in a run."""

from typing import Any

import numpy as np

from handprop.interface.networks import RECTIFIERS
from handprop.research.insights import Subject
from handprop.research.per_example import learning_layers
from handprop.tables.score.scores import suggests_overfitting

FEWEST_EPOCHS = 4  # to read a curve
type Finding = str | None  # a sentence; "" if all is well; None if the run cannot tell


def flat_word(subject: Subject, layer: int) -> str:
    name = subject.net.layers[layer].activation.name
    return "dead" if name in RECTIFIERS else "saturated" if name in ("tanh", "sigmoid") else "idle"


def findings(
    subject: Subject, flat: list[Any], scores: dict[str, Any]
) -> tuple[list[str], list[str]]:
    """The problems, and remarks on what else was looked for."""
    history = subject.histories[0]
    found = {
        "too high a rate": _rate(history["loss"]),
        "vanishing gradients": _vanishing(history.get("gradient_size", []), subject),
        "idle units": _idle(subject, flat),
        "overfitting": _overfitting(history, subject.kept[0], scores),
    }
    fine = ", ".join(name for name, sentence in found.items() if sentence == "")
    unknown = ", ".join(name for name, sentence in found.items() if sentence is None)
    remarks = []
    if fine:
        remarks.append(f"No sign of: {fine}.")
    if unknown:
        remarks.append(f"This run cannot show: {unknown}.")
    return list(filter(None, found.values())), remarks


def _rate(losses: np.ndarray) -> Finding:
    if len(losses) < FEWEST_EPOCHS:
        return None
    jumps = np.diff(losses[len(losses) // 2 :]) > 0.05 * abs(losses[0])
    has_blown_up = losses[0] > 100 * losses[1] and losses[-1] > losses[1] / 2  # and then stalled
    if losses[-1] > 1.1 * losses[0] > 0 or jumps.sum() > max(1, len(jumps) / 5) or has_blown_up:
        return "The training loss rises or jumps about, so the learning rate is likely too high."
    return ""


def _vanishing(sizes: Any, subject: Subject) -> Finding:
    learning = [i for i, _ in learning_layers(subject.net)]
    if len(sizes) == 0 or not learning:
        return None
    ratio = np.median((sizes[:, learning[0]] + 1e-30) / (sizes[:, learning[-1]] + 1e-30))
    if ratio >= 0.01:
        return ""
    return (
        f"The gradients vanish: the first layer's is {ratio:.1g} of the last layer's, so it hardly"
        " learns. Try relu or gelu, or fewer layers."
    )


def _idle(subject: Subject, flat: list[Any]) -> Finding:
    layers = [
        f"{share:.0%} of layer {layer}'s units are {flat_word(subject, layer)}"
        for layer, share in enumerate(flat)
        if share is not None and share > 0.5
    ]
    advice = ", and pass almost no gradient. Try a lower rate, or inputs nearer to unit scale."
    return ", ".join(layers) + advice if layers else ""


def _overfitting(history: dict[str, Any], kept: int | None, scores: dict[str, Any]) -> Finding:
    if "test" in scores and suggests_overfitting(scores["training"], scores["test"]):
        return (
            "The training score is well above the test score, which suggests overfitting, unless"
            " the test rows are of another kind."
        )
    losses, held = history["loss"], history.get("validation_loss", [])
    if len(held) < FEWEST_EPOCHS:
        return "" if "test" in scores else None
    best = np.argmin(held)
    if held[-1] > 1.2 * held[best] and losses[-1] < losses[best]:
        remedy = "Keep the best weights." if kept is None else f"Epoch {kept}'s weights were kept."
        epoch = history["epoch"][best]
        return f"After epoch {epoch} the validation loss rose again, which is overfitting. {remedy}"
    return ""
