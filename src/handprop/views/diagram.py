"""Where a network's units and edges are drawn. Each carries its arithmetic, to be shown."""

import textwrap
from typing import NamedTuple

import numpy as np

from handprop.views.arithmetic import Arithmetic
from handprop.views.text import shortened

MOST_UNITS = 8  # of a wide layer. One of up to 10 units, such as ten digits, is shown whole.
TOP, ROW, HALF_WIDTH, HALF_HEIGHT = 54, 48, 48, 19
LINE_LETTERS, LETTER_WIDTH = 30, 7  # of a name beside a unit


class Edge(NamedTuple):
    from_y: float
    width: float
    is_negative: bool
    detail: list[str]


class Unit(NamedTuple):
    number: int
    y: float
    name: list[str]  # its lines
    value: str
    delta: str
    detail: list[str]
    edges: list[Edge]  # from the layer before


class Column(NamedTuple):
    number: int  # of its layer, or −1 for the input
    x: float
    title: str
    shown: str  # how many of its units, if not all
    units: list[Unit]


class Diagram(NamedTuple):
    layers: list[Column]
    width: float
    height: float
    gap: float
    half_box: tuple[int, int] = HALF_WIDTH, HALF_HEIGHT


def diagram(sums: Arithmetic, names: list[str], classes: list[str]) -> Diagram:
    """`names` are the inputs', and `classes` the outputs', if they have any."""
    depth, sizes = len(sums.net.layers), sums.net.sizes
    shown = {i: sums.units(i, MOST_UNITS + 2 * (sizes[i + 1] <= 10)) for i in range(-1, depth)}
    labels = {-1: names, depth - 1: classes}
    rows, gap = max(map(len, shown.values())), max(150, min(330, 660 / depth))
    pitch = ROW if rows > 4 else 2 * ROW

    def label(i: int, j: int) -> str:
        return labels[i][j] if labels.get(i) else ""

    def margin(i: int) -> int:
        letters = max((len(line) for j in shown[i] for line in _lines(label(i, j))), default=0)
        return HALF_WIDTH + 24 + LETTER_WIDTH * letters

    def y_of(i: int, j: int) -> float:
        return TOP + HALF_HEIGHT + pitch * (shown[i].index(j) + (rows - len(shown[i])) / 2)

    def edges(i: int, j: int) -> list[Edge]:
        weights, found = np.asarray(sums.net.layers[i].weight), []
        largest = np.abs(weights[np.ix_(shown[i], shown[i - 1])]).max() or 1
        for k in shown[i - 1]:
            detail = [f"Layer {i}, from input {k} to unit {j}"]
            detail += [write(i, j, k) for write in (sums.product, sums.gradient, sums.update)]
            width = round(float(0.5 + 2.3 * abs(weights[j, k]) / largest), 2)
            found.append(Edge(y_of(i - 1, k), width, weights[j, k] < 0, detail))
        return found

    columns = []
    for i, numbers in shown.items():
        slopes = sums.slopes(max(i, 0))
        units = [_unit(sums, i, j, y_of(i, j), label(i, j), slopes) for j in numbers]
        if i >= 0:
            units = [unit._replace(edges=edges(i, unit.number)) for unit in units]
        title = "input" if i < 0 else f"layer {i}: {sums.net.layers[i].activation.name}"
        count = f"{len(units)} of {sizes[i + 1]:,}" if sizes[i + 1] > len(units) else ""
        columns.append(Column(i, margin(-1) + (i + 1) * gap, title, count, units))
    return Diagram(columns, columns[-1].x + margin(depth - 1), TOP + (rows - 1) * pitch + ROW, gap)


def _lines(name: str) -> list[str]:
    """Up to three. The unit's detail has the whole name."""
    lines = textwrap.wrap(shortened(name, 3 * LINE_LETTERS), LINE_LETTERS)
    return lines if len(lines) <= 3 else [f"{lines[0]}…", *lines[-2:]]


def _unit(sums: Arithmetic, i: int, j: int, y: float, name: str, slopes: np.ndarray) -> Unit:
    if i < 0:
        value, sign, back = sums.trace.layers[0].input[j], "∂", sums.signals.input[j]
        detail = [f"Input {j}: {name}", f"x[{j}] = {sums.number(value)}", sums.from_above(i, j)]
    else:
        value, sign, back = sums.trace.layers[i].a[j], "δ", sums.signals.deltas[i][j]
        detail = [f"Layer {i}, unit {j}{name and f': {name}'}", sums.z(i, j), sums.a(i, j)]
        if i < len(sums.net.layers) - 1:
            detail.append(sums.from_above(i, j))
        detail.append(sums.delta(i, j, slopes))
    texts = f"{float(value) + 0.0:.4g}", f"{sign} {float(back) + 0.0:.3g}"
    return Unit(j, y, _lines(name), *texts, detail, [])
