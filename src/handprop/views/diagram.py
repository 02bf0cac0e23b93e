"""A network as SVG. Each unit and edge carries its arithmetic, for the page's script to show."""

import html
import itertools

import numpy as np

from handprop.views.arithmetic import Arithmetic
from handprop.views.text import plain

MOST_UNITS = 8  # of a wide layer. One of up to 10 units, such as ten digits, is shown whole.
LEFT, TOP, ROW, HALF_WIDTH, HALF_HEIGHT = 250, 54, 48, 48, 19

Point = tuple[float, float]


def diagram(sums: Arithmetic, names: list[str]) -> str:
    depth = len(sums.net.layers)
    shown = {
        i: sums.units(i, MOST_UNITS + 2 * (sums.net.sizes[i + 1] <= 10)) for i in range(-1, depth)
    }  # −1 is the input
    rows, gap = max(map(len, shown.values())), max(150, min(330, 700 / depth))

    pitch = ROW if rows > 4 else 2 * ROW

    def place(i: int, j: int) -> Point:
        row = shown[i].index(j) + (rows - len(shown[i])) / 2
        return LEFT + (i + 1) * gap, TOP + HALF_HEIGHT + row * pitch

    parts = []
    for i, layer in enumerate(sums.net.layers):
        scale = np.abs(np.asarray(layer.weight)[np.ix_(shown[i], shown[i - 1])]).max() or 1
        for j, k in itertools.product(shown[i], shown[i - 1]):
            parts.append(_edge(sums, (i, j, k), place(i - 1, k), place(i, j), scale))
    for i, units in shown.items():
        x, total = LEFT + (i + 1) * gap, sums.net.sizes[i + 1]
        title = "input" if i < 0 else f"layer {i}: {sums.net.layers[i].activation.name}"
        parts.append(f'<text class="heading" x="{x}" y="18">{html.escape(plain(title))}</text>')
        if total > len(units):
            parts.append(f'<text class="small" x="{x}" y="36">{len(units)} of {total:,}</text>')
        if i >= 0:
            parts.append(f'<text class="arrow" data-layer="{i}" x="{x - gap / 2}" y="44"></text>')
        slopes = sums.slopes(max(i, 0))
        parts += [_unit(sums, i, j, place(i, j), names, slopes) for j in units]
    width, height = LEFT + depth * gap + 90, TOP + (rows - 1) * pitch + ROW
    return (
        f'<div class="scroll"><svg id="network" viewBox="0 0 {width} {height}" role="group"'
        f' aria-label="The network" style="min-width: {0.75 * width}px; max-width: {width}px">'
        f"{''.join(parts)}</svg></div>"
    )


def _edge(
    sums: Arithmetic, where: tuple[int, int, int], start: Point, end: Point, scale: float
) -> str:
    i, j, k = where
    weight = float(sums.net.layers[i].weight[j, k])
    line = f'x1="{start[0] + HALF_WIDTH}" y1="{start[1]}" x2="{end[0] - HALF_WIDTH}" y2="{end[1]}"'
    detail = [f"Layer {i}, from input {k} to unit {j}"]
    detail += [write(i, j, k) for write in (sums.product, sums.gradient, sums.update)]
    return (
        f'<g class="edge{" negative" if weight < 0 else ""}" data-layer="{i}" {_detail(detail)}>'
        f'<line class="reach" {line}/>'
        f'<line {line} stroke-width="{0.5 + 2.3 * abs(weight) / scale:.2f}"/></g>'
    )


def _unit(sums: Arithmetic, i: int, j: int, at: Point, names: list[str], slopes: np.ndarray) -> str:
    (x, y), tag = at, ""
    if i < 0:
        label, value = plain(names[j]), sums.trace.layers[0].input[j]
        sign, back = "∂", sums.signals.input[j]
        detail = [f"Input {j}: {label}", f"x[{j}] = {sums.number(value)}", sums.from_above(i, j)]
        label = html.escape(label if len(label) <= 30 else f"{label[:12]}…{label[-17:]}")
        tag = f'<text class="name" x="{x - HALF_WIDTH - 6}" y="{y + 4}">{label}</text>'
    else:
        value, sign, back = sums.trace.layers[i].a[j], "δ", sums.signals.deltas[i][j]
        above = [sums.from_above(i, j)] if i < len(sums.net.layers) - 1 else []
        detail = [
            f"Layer {i}, unit {j}",
            sums.z(i, j),
            sums.a(i, j),
            *above,
            sums.delta(i, j, slopes),
        ]
    return (
        f'<g class="unit" data-layer="{i}" data-unit="{j}" tabindex="0" {_detail(detail)}>{tag}'
        f'<rect x="{x - HALF_WIDTH}" y="{y - HALF_HEIGHT}" rx="12"'
        f' width="{2 * HALF_WIDTH}" height="{2 * HALF_HEIGHT}"/>'
        f'<text class="index" x="{x - HALF_WIDTH + 5}" y="{y - 7}">{j}</text>'
        f'<text class="value" x="{x + 8}" y="{y - 3}">{float(value) + 0.0:.4g}</text>'
        f'<text class="delta" x="{x}" y="{y + 13}">{sign} {float(back) + 0.0:.3g}</text></g>'
    )


def _detail(lines: list[str]) -> str:
    return f'data-detail="{html.escape(chr(10).join(map(plain, lines)))}"'
