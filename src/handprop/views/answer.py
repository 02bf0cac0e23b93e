"""A table model's answer for one row, with its reasons, as a page and a terminal show it."""

from typing import NamedTuple

from handprop.views.text import Bar, grid, paragraph


class Answer(NamedTuple):
    title: str
    sentences: list[str]
    warnings: list[str]
    classes: list[Bar]  # their probabilities
    has_reasons: bool
    start: str  # says what the reasons are measured from
    reasons: list[Bar]  # each column's value and effect

    def lines(self) -> list[str]:
        parts = [paragraph(f"{self.title}. {' '.join(self.sentences)}", 80)]
        parts += [paragraph(warning, 80) for warning in self.warnings]
        if self.classes:
            parts.append(grid([[bar.label, bar.text] for bar in self.classes]))
        rows = [[bar.label, bar.value, bar.text] for bar in self.reasons]
        head = ["column", "value", "effect" if self.has_reasons else ""]
        parts += [paragraph(self.start, 80), grid([head, *rows], left=2)]
        return "\n\n".join(parts).split("\n")
