"""The report's charts, as inline SVG. Line styles and marker shapes carry all that colour does."""

import io
import itertools
import textwrap
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, LogLocator, MaxNLocator, NullLocator

from handprop.interface.batches import evenly
from handprop.research.insights import Shape, Subject, middles
from handprop.views.text import shortened

COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]  # Okabe-Ito
PALE = "#B9D9EC"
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
    "legend.frameon": False,
    "legend.borderaxespad": 0,
    "legend.columnspacing": 1,
    "legend.handletextpad": 0.4,
}
MOST_POINTS, MOST_CLASSES = 600, len(MARKERS)


class Forecast(NamedTuple):
    """One series: its true values, and the answers for its later times."""

    name: str
    times: np.ndarray
    truth: np.ndarray
    later: np.ndarray
    answers: np.ndarray
    bounds: np.ndarray


def svg(draw: Callable[..., None], *args: Any, size: tuple[float, float] = (4.8, 3.3)) -> Markup:
    """matplotlib escapes the text that it writes."""
    with mpl.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, with its own fonts
        figure, text = Figure(figsize=size), io.StringIO()
        canvas = FigureCanvasSVG(figure)
        draw(figure.add_axes((0.17, 0.17, 0.8, 0.75)), *args)
        metadata = dict.fromkeys(["Date", "Creator", "Type", "Format"])
        canvas.print_figure(text, format="svg", bbox_inches="tight", metadata=metadata)
    return Markup(text.getvalue()[text.getvalue().index("<svg") :])


def _wrapped(name: str, width: int = 36) -> str:
    return textwrap.fill(shortened(name, 3 * width - 10), width)


def _of_target(subject: Subject, word: str = "", width: int = 36) -> str:
    unit = f" ({subject.unit})" if subject.unit else ""
    return _wrapped(f"{word} {subject.target}{unit}".strip(), width)


def _plain_ticks(axis: Axis, values: np.ndarray) -> None:
    """Whole numbers or dates, with no offset or power of ten to overlook."""
    if values.dtype.kind == "M":
        axis.set_major_locator(dates := AutoDateLocator(minticks=3, maxticks=6))
        axis.set_major_formatter(ConciseDateFormatter(dates, show_offset=False))
        return
    is_whole = np.allclose(values, values.round(), rtol=0, atol=1e-3) and np.ptp(values) >= 1
    axis.set_major_locator(MaxNLocator(5, integer=bool(is_whole)))
    comma = "," if np.abs(values).max() >= 1e4 else ""  # which a year must not have
    axis.set_major_formatter(lambda x, _: f"{x:{comma}.10g}")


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


def calibration(axes: Axes, subject: Subject) -> None:
    scored, positive = subject.judged.sample(200_000), subject.positive
    said, true = scored.outputs.max(axis=1), scored.outputs.argmax(axis=1) == scored.truth
    label = "probability of the likeliest class"
    if positive is not None:
        said, true = scored.outputs[:, positive], scored.truth == positive
        label = _wrapped(f"probability of “{subject.classes[positive]}”", 50)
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
        xlabel=label,
        ylabel="how often it was so",
        xlim=(-0.02, 1.04),
        ylim=(-0.02, 1.02),
    )


def against_actual(axes: Axes, subject: Subject) -> None:
    sample = subject.judged.sample(MOST_POINTS)
    ends = [sample.truth.min(), sample.truth.max()]
    axes.plot(ends, ends, "--", color="grey", linewidth=1)
    axes.plot(sample.truth, sample.outputs, ".", color=COLOURS[0], alpha=0.5)
    labels = {
        "xlabel": _of_target(subject, "actual", 50),
        "ylabel": _of_target(subject, "predicted"),
    }
    axes.set(title="Predicted against actual", **labels)
    _plain_ticks(axes.xaxis, sample.truth)
    _plain_ticks(axes.yaxis, sample.outputs)


def ranges(axes: Axes, subject: Subject, bounds: np.ndarray) -> None:
    judged = subject.judged
    shown = np.argsort(judged.outputs, kind="stable")[middles(len(bounds), 60)]
    (low, high), truth, x = bounds[shown].T, judged.truth[shown], np.arange(len(shown))
    is_inside = (low <= truth) & (truth <= high)
    axes.vlines(x, low, high, color=PALE, linewidth=3.5, label="90% range")
    axes.plot(x, judged.outputs[shown], color=COLOURS[0], linewidth=1.2, label="answer")
    axes.plot(x[is_inside], truth[is_inside], ".", color="black", markersize=3.5, label="actual")
    axes.plot(
        x[~is_inside], truth[~is_inside], "x", color=COLOURS[1], markersize=5, label="outside"
    )
    axes.set(
        xlabel=f"{len(x)} rows, from the lowest answer up", ylabel=_of_target(subject), xticks=[]
    )
    _plain_ticks(axes.yaxis, high)
    _legend_above(axes, columns=4)


def forecast(axes: Axes, subject: Subject, series: Forecast) -> None:
    axes.fill_between(series.later, *series.bounds.T, color=PALE, label="90% range")
    axes.plot(series.times, series.truth, ".", color="black", markersize=3, label="actual")
    marker = "_" if len(series.later) == 1 else ""
    axes.plot(series.later, series.answers, color=COLOURS[0], marker=marker, label="forecast")
    axes.set(ylabel=_of_target(subject, width=28))
    _plain_ticks(axes.xaxis, series.times)
    _plain_ticks(axes.yaxis, series.bounds)
    _legend_above(axes, columns=3)


def shape(
    axes: Axes, subject: Subject, found: Shape, classes: list[str], limits: tuple[float, float]
) -> None:
    """`classes` name the lines, if there are several."""
    lines = found.outputs.reshape(len(found.values), -1).T
    for line, colour, dash in zip(lines, COLOURS, DASHES, strict=False):
        axes.plot(found.values, line, dash, color=colour, marker=".", markersize=4)
    margin = 0.05 * (limits[1] - limits[0]) or 1
    axes.set_ylim(limits[0] - margin, limits[1] + margin)
    _plain_ticks(axes.xaxis, found.values)
    _plain_ticks(axes.yaxis, np.array(limits))
    axes.set_ylabel("probability" if subject.classes else _of_target(subject, width=28))
    if subject.classes:
        axes.yaxis.set_major_formatter(lambda y, _: f"{100 * y:.4g}%")
    if classes:
        names = [_wrapped(name, 40) for name in classes]
        _legend_above(axes, len(names) if sum(map(len, names)) < 26 else 1, axes.get_lines(), names)


def _legend_above(axes: Axes, columns: int, *marks_and_names: Any) -> None:
    axes.legend(*marks_and_names, ncols=columns, loc="lower left", bbox_to_anchor=(0, 1))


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
        names = [_wrapped(name, 50) for name in subject.classes[: len(marks)]]
        _legend_above(axes, 3 if max(map(len, names)) < 14 else 1, marks, names)
    else:
        axes.plot(x, y, ".", color="grey", markersize=2)
        if np.ptp(outputs) > 0:
            axes.contourf(*ticks, outputs, 8, cmap="Blues", alpha=0.5)
            axes.clabel(
                axes.contour(*ticks, outputs, 8, colors="black", linewidths=0.6), fontsize=8
            )
    names = [_wrapped(axis.name, 44) for axis in subject.axes]
    axes.set(xlabel=names[0], ylabel=names[1], xlim=ticks[0][[0, -1]], ylim=ticks[1][[0, -1]])
