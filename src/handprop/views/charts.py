"""The report's charts, as inline SVG. Line styles and marker shapes carry all that colour does."""

import io
import itertools
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, LogLocator, MaxNLocator, NullLocator

from handprop.interface.batches import evenly
from handprop.research.insights import Scored, Subject
from handprop.views.text import plain

COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]  # Okabe-Ito
DASHES, MARKERS = ["-", "--", ":", "-."], "o^sDvPX*<>"
STYLE = {
    "svg.fonttype": "none",
    "text.parse_math": False,  # a $ in a column's name is a dollar sign
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "legend.fontsize": 9,
}
MOST_POINTS, MOST_CLASSES = 600, len(MARKERS)


def svg(draw: Callable[..., None], *args: Any, left: float = 0.15, height: float = 3.3) -> str:
    with mpl.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, with its own fonts
        figure = Figure(figsize=(5.2, height))
        draw(figure.add_axes((left, 0.5 / height, 0.97 - left, 1 - 0.85 / height)), *args)
        text = io.StringIO()
        FigureCanvasSVG(figure).print_svg(
            text, metadata=dict.fromkeys(["Date", "Creator", "Type", "Format"])
        )
    return f"<figure>{text.getvalue()[text.getvalue().index('<svg') :]}</figure>"


def short(name: str, most: int = 24) -> str:
    name = plain(name)
    return name if len(name) <= most else f"{name[: most - 1]}…"


def _over_epochs(axes: Axes, title: str, values: np.ndarray) -> None:
    axes.set(title=title, xlabel="epoch")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    positive = values[np.isfinite(values) & (values > 0)]
    if len(positive) and positive.max() > 20 * positive.min():
        axes.set_yscale("log")
        axes.yaxis.set(
            major_locator=LogLocator(
                subs=(1, 3) if positive.max() < 1e3 * positive.min() else (1,)
            ),
            major_formatter=FormatStrFormatter("%g"),
            minor_locator=NullLocator(),
        )


def curves(axes: Axes, subject: Subject, key: str, title: str) -> None:
    histories = subject.histories[:8]
    for number, (history, kept) in enumerate(zip(histories, subject.kept, strict=False)):
        epochs, values = history["epoch"], history[key]
        shown = evenly(len(epochs), MOST_POINTS)
        axes.plot(
            epochs[shown],
            values[shown],
            color=COLOURS[0],
            linewidth=1.2,
            alpha=0.75,
            marker="." if len(shown) == 1 else "",
        )
        if kept is not None and kept in epochs:
            label = None if number else "the epoch that was kept"
            axes.plot(
                kept,
                values[kept - epochs[0]],
                "o",
                color="black",
                markersize=6,
                label=label,
                zorder=3,
            )
    if axes.get_legend_handles_labels()[0]:
        axes.legend(loc="upper right")
    _over_epochs(axes, title, np.concatenate([history[key] for history in histories]))


def gradient_sizes(axes: Axes, history: dict[str, Any]) -> None:
    sizes, shown = history["gradient_size"], evenly(len(history["epoch"]), MOST_POINTS)
    for layer, colour, dash in zip(
        evenly(sizes.shape[1], 7), COLOURS, itertools.cycle(DASHES), strict=False
    ):
        axes.plot(
            history["epoch"][shown], sizes[shown, layer], dash, color=colour, label=f"layer {layer}"
        )
    axes.legend(loc="best", ncols=2)
    _over_epochs(axes, "Gradient size by layer", sizes)


def calibration(axes: Axes, scored: Scored, classes: list[str]) -> None:
    if len(classes) == 2:
        said, true, of = scored.outputs[:, 1], scored.truth == 1, f"of {short(classes[1])}"
    else:
        said, true, of = (
            scored.outputs.max(axis=1),
            scored.outputs.argmax(axis=1) == scored.truth,
            "of the answer",
        )
    bins = np.minimum(said * 10, 9).astype(int)
    filled, counts = np.unique(bins, return_counts=True)
    x, y = (np.bincount(bins, values)[filled] / counts for values in (said, true))
    axes.plot([0, 1], [0, 1], "--", color="grey", linewidth=1)
    axes.plot(x, y, "o", color=COLOURS[0], clip_on=False)
    for point, count in zip(zip(x, y, strict=True), counts, strict=True):
        axes.annotate(
            f"{count:,}",
            point,
            (0, -14 if point[1] > 0.9 else 7),
            textcoords="offset points",
            ha="center",
            fontsize=8,
        )
    axes.set(
        title="Calibration, with the rows in each bin",
        xlabel=f"probability {of}",
        ylabel="how often it was so",
        xlim=(-0.02, 1.04),
        ylim=(-0.02, 1.02),
    )


def against_actual(axes: Axes, scored: Scored) -> None:
    sample = scored.sample(MOST_POINTS)
    ends = [sample.truth.min(), sample.truth.max()]
    axes.plot(ends, ends, "--", color="grey", linewidth=1)
    axes.plot(sample.truth, sample.outputs, ".", color=COLOURS[0], alpha=0.5)
    axes.set(title="Predicted against actual", xlabel="actual", ylabel="predicted")


def importance(axes: Axes, rises: list[tuple[str, float]], measure: str) -> None:
    axes.barh(range(len(rises)), [rise for _, rise in rises], color=COLOURS[0])
    axes.set_yticks(range(len(rises)), [short(name) for name, _ in rises])
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.set(xlabel=f"rise in {measure} when shuffled", ylim=(len(rises) - 0.4, -0.6))


def surface(axes: Axes, subject: Subject, ticks: list[np.ndarray], outputs: np.ndarray) -> None:
    sample = subject.training.sample(MOST_POINTS)
    x, y = (
        axis.centre + axis.spread * sample.rows[:, axis.slot].astype(float) for axis in subject.axes
    )
    if subject.classes:
        for index, colour, marker in zip(
            range(len(subject.classes)), itertools.cycle(COLOURS), MARKERS, strict=False
        ):
            lead = outputs[..., index] - np.delete(outputs, index, axis=-1).max(axis=-1)
            if lead.max() > 0:
                axes.contourf(*ticks, lead, [0, 2], colors=[colour], alpha=0.15)
            if lead.max() > 0 > lead.min():
                axes.contour(*ticks, lead, [0], colors="black", linewidths=0.8)
            mine = sample.truth == index
            axes.plot(x[mine], y[mine], marker, color=colour, markersize=3.5)
        marks = axes.get_lines()
        axes.legend(
            marks, [short(name, 14) for name in subject.classes[: len(marks)]], loc="upper right"
        )
    else:
        axes.plot(x, y, ".", color="grey", markersize=2)
        if np.ptp(outputs) > 0:
            axes.contourf(*ticks, outputs, 8, cmap="Blues", alpha=0.5)
            axes.clabel(
                axes.contour(*ticks, outputs, 8, colors="black", linewidths=0.6), fontsize=8
            )
    names = [short(axis.name, 40) for axis in subject.axes]
    axes.set(xlabel=names[0], ylabel=names[1], xlim=ticks[0][[0, -1]], ylim=ticks[1][[0, -1]])
