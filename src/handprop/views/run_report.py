"""A page about one training run."""

import html
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from handprop.research import insights
from handprop.research.insights import Scored, Subject
from handprop.storage.container import StrPath
from handprop.views import charts
from handprop.views.findings import findings, flat_word
from handprop.views.page import write_page
from handprop.views.terminal import scores_text
from handprop.views.text import plain

MOST_CLASSES, MOST_SUSPECTS = 26, 20


def write_report(
    path: StrPath, subject: Subject, scores: dict[str, Any], warnings: Sequence[str] = ()
) -> None:
    flat, rises = insights.flat_units_and_importance(subject)
    problems = [*warnings, *findings(subject, flat, scores)]
    rows = "test rows" if subject.test else "training rows"
    measure = "log loss" if subject.classes else "absolute error"
    sections = [
        f'<ul class="findings">{"".join(f"<li>{_text(line)}</li>" for line in problems)}</ul>',
        f"<pre>{html.escape(scores_text(scores))}</pre>",
        _training(subject),
        f"<h2>Answers on the {rows}</h2>{_answers(subject)}",
        _health(subject, flat),
        "<h2>Which columns matter</h2>",
        _note(f"On the {rows}. Columns that say the same thing cover for each other."),
        charts.svg(charts.importance, rises, measure, left=0.38, height=1 + 0.22 * len(rises)),
        _suspects(subject),
    ]
    if subject.axes and len(subject.classes) <= charts.MOST_CLASSES:
        chart = charts.svg(charts.surface, subject, *insights.surface(subject), height=4.6)
        sections += [
            "<h2>The decision surface</h2>",
            _note("With a sample of the training rows."),
            chart,
        ]
    write_page(path, f"Learning {subject.target}", "\n".join(sections))


def _text(value: Any) -> str:
    return html.escape(charts.short(plain(str(value)), 300))


def _note(text: str) -> str:
    return f'<p class="note">{_text(text)}</p>'


def _pair(*parts: str) -> str:
    return f'<div class="pair">{"".join(parts)}</div>'


def _table(name: str, head: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    lines = (
        "".join(f"<{tag}>{_text(cell)}</{tag}>" for cell in row)
        for tag, row in [("th", head), *(("td", row) for row in rows)]
    )
    return _rows(name, lines)


def _rows(name: str, lines: Iterable[str]) -> str:
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    return f'<div class="scroll"><table id="{name}">{body}</table></div>'


def _training(subject: Subject) -> str:
    titles = {"loss": "Training loss", "validation_loss": "Validation loss"}
    parts = [
        charts.svg(charts.curves, subject, key, title)
        for key, title in titles.items()
        if key in subject.histories[0]
    ]
    many = _note(
        "One line for each network. The two losses can be of different kinds: compare their shapes."
    )
    return f"<h2>Training</h2>{many * (len(subject.histories) > 1)}{_pair(*parts)}"


def _answers(subject: Subject) -> str:
    if not subject.classes:
        return charts.svg(charts.against_actual, subject.judged, left=0.18, height=4.2)
    judged = subject.judged.sample(200_000)
    matrix, chart = (
        _confusion(subject.judged, subject.classes),
        charts.svg(charts.calibration, judged, subject.classes),
    )
    return _pair(matrix, chart) if len(subject.classes) <= 10 else matrix + chart


def _confusion(scored: Scored, classes: list[str]) -> str:
    truth, said = scored.truth.astype(int), scored.answers
    mistakes = np.bincount(truth[(truth != said) & (truth >= 0)], minlength=len(classes))
    shown = np.sort(np.argsort(-mistakes, kind="stable")[:MOST_CLASSES])
    names = [html.escape(charts.short(classes[i])) for i in shown]
    upright = ' class="upright"' * (sum(map(len, names)) > 50)
    lines = ["".join(f"<th{upright}>{name}</th>" for name in ["", *names])]
    for index, name in zip(shown, names, strict=True):
        counts = np.bincount(said[truth == index], minlength=len(classes))
        shades = 0.45 * np.sqrt(counts / max(1, counts.sum()))
        cells = (
            f'<td style="background: rgb(0 114 178 / {shades[i]:.2f})">{counts[i] or ""}</td>'
            for i in shown
        )
        lines.append(f'<th title="{_text(classes[index])}">{name}</th>{"".join(cells)}')
    cut = ""
    if len(shown) < len(classes):
        cut += f" These are the {len(shown)} classes with most mistakes."
    if np.any(truth < 0):
        cut += " Rows with an unknown label are not shown."
    lead = _note(f"Each row is a true class, and each column an answer.{cut}")
    return f"<div>{lead}{_rows('confusion', lines)}</div>"


def _health(subject: Subject, flat: list[Any]) -> str:
    history, net = subject.histories[0], subject.net
    chart = _note(
        "For gradient sizes over time, train with record=hp.gradient_sizes(xs, ys, loss=...)."
    )
    if "gradient_size" in history:
        chart = charts.svg(charts.gradient_sizes, history)
    rows = [
        [
            i,
            net.layers[i].activation.name,
            f"{net.sizes[i + 1]:,}",
            f"{share:.0%} {flat_word(subject, i)}",
        ]
        for i, share in enumerate(flat)
        if share is not None
    ]
    meaning = _note("A unit is idle if its slope is below 0.02 on at least 95% of the rows.")
    units = f"<div>{meaning}{_table('units', ['layer', 'activation', 'units', 'idle'], rows)}</div>"
    which = "first network" if len(subject.histories) > 1 else "network"
    return f"<h2>Inside the {which}</h2>{_pair(chart, units * bool(rows))}"


def _suspects(subject: Subject) -> str:
    training, classes, rows = subject.suspected, subject.classes, []
    digits = 4 + int(np.log10(1 + abs(training.truth.mean()) / (training.truth.std() or 1)))
    for row in insights.suspects(training, MOST_SUSPECTS):
        truth, output = training.truth[row], training.outputs[row]
        if not classes:
            rows.append(
                [
                    subject.place(row),
                    f"{truth:.12g}",
                    f"{output:.{digits}g}",
                    f"{output - truth:+.4g}",
                ]
            )
        elif output[int(truth)] < 0.5:
            rows.append(
                [
                    subject.place(row),
                    classes[int(truth)],
                    classes[np.where(np.arange(len(classes)) == truth, -1, output).argmax()],
                    f"{output[int(truth)]:.3f}",
                ]
            )
    head = ["where", "label", "likeliest other class", "probability of the label"]
    head[2:] = head[2:] if classes else ["predicted", "error"]
    lead = "The training rows that the model fits worst. That is no proof, but worth a look."
    body = (
        _note(lead) + _table("suspects", head, rows)
        if rows
        else _note(
            "None: the model agrees with every label. But so would one that has memorised them."
        )
    )
    return f"<h2>Rows that may be mislabelled</h2>{body}"
