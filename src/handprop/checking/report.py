"""What the gradient checker found, and how it reads."""

import textwrap
from dataclasses import dataclass
from typing import NamedTuple

from handprop.checking.slopes import SlopeReport

AUTODIFF_TOLERANCE = 1e-6
DIFFERENCE_TOLERANCE = 1e-5


class Comparison(NamedTuple):
    """One gradient against its references. Errors are relative, and None where not measured."""

    layer: int | None  # None for the loss and the input
    part: str  # "loss", "input", a parameter's name, or a method of a user-made kind
    largest: float
    autodiff_error: float | None
    difference_error: float | None

    @property
    def passed(self) -> bool:
        autodiff, differences = self.autodiff_error or 0, self.difference_error or 0
        return autodiff <= AUTODIFF_TOLERANCE and differences <= DIFFERENCE_TOLERANCE


@dataclass(frozen=True, repr=False)
class GradientReport:
    """What `check_gradients` found. Print it, or read `passed` and `origin`."""

    comparisons: tuple[Comparison, ...]  # in the order of the backward pass
    activations: tuple[str, ...]  # each layer's, after its kind if it is not dense
    slopes: dict[int, SlopeReport]  # by layer, for each user-made activation
    notes: tuple[str, ...]

    @property
    def passed(self) -> bool:
        return all(c.passed for c in self.comparisons) and all(self.slopes.values())

    def __bool__(self) -> bool:
        return self.passed

    @property
    def origin(self) -> str | None:
        """Where the error starts. An error spreads toward the input, so this is the last wrong."""
        first = next((c for c in self.comparisons if not c.passed), None)
        if first is not None and first.layer is None:
            return "the loss" if first.part == "loss" else "the input"
        layers = [i for i, slopes in self.slopes.items() if not slopes]
        layer = max(layers, default=None) if first is None else first.layer
        return None if layer is None else f"layer {layer} ({self.activations[layer]})"

    def __repr__(self) -> str:
        width = max(10, *map(len, self.activations))
        part_width = max(9, *(len(c.part) for c in self.comparisons)) + 1

        def row(layer: object, label: str, part: str, *rest: str) -> str:
            largest, autodiff, differences, verdict = rest
            where = f"{layer:<7}{label:<{width + 2}}{part:<{part_width}}"
            return f"{where}{largest:>9}{autodiff:>13}{differences:>16}  {verdict}"

        lines = [
            row("layer", "activation", "gradient", "largest", "vs jax.grad", "vs differences", "")
        ]
        for c in self.comparisons:
            where = ("", "") if c.layer is None else (c.layer, self.activations[c.layer])
            numbers = ("-" if x is None else f"{x:.1e}" for x in c[2:])
            lines.append(row(*where, c.part, *numbers, "ok" if c.passed else "WRONG"))
        verdict = "Passed." if self.passed else f"FAILED: the error starts at {self.origin}."
        wrong = (f"Layer {i}: {slopes}" for i, slopes in self.slopes.items() if not slopes)
        notes = (textwrap.fill(note, 80) for note in self.notes)
        return "\n\n".join(["\n".join(map(str.rstrip, lines)), *notes, *wrong, verdict])
