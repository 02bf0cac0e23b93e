"""A page about one run: how good the model is, how to act on it, and how it was trained."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from handprop.research import insights
from handprop.research.insights import Subject
from handprop.storage.container import StrPath
from handprop.views import charts, scoring
from handprop.views.acting import Acting, ranges_section, slider
from handprop.views.column_effects import columns_section
from handprop.views.findings import findings, flat_word
from handprop.views.page import write_page
from handprop.views.scoring import Scores, TextTable, amount, share
from handprop.views.text import shortened

MOST_CLASSES, MOST_SUSPECTS = 26, 20


def write_report(
    path: StrPath,
    title: str,
    subject: Subject,
    scores: dict[str, Scores],
    acting: Acting,
    warnings: Sequence[str] = (),
) -> None:
    flat, rises = insights.flat_units_and_importance(subject)
    problems, remarks = findings(subject, flat, scores)
    if acting.is_table_model:  # validation has dealt with them, and the verdict says what is left
        problems, remarks = [], problems + remarks
    judged, last = "test rows" if subject.test else "training rows", list(scores.values())[-1]
    if subject.classes:
        answers = charts.svg(charts.calibration, subject)
    else:
        answers = charts.svg(charts.against_actual, subject, size=(4.8, 4.2))
    surface = None
    if subject.axes and len(subject.classes) <= charts.MOST_CLASSES:
        surface = charts.svg(charts.surface, subject, *insights.surface(subject), size=(4.8, 4.6))
    write_page(
        path,
        "report.html",
        title=title,
        summary=_summary(subject, last, judged),
        problems=[*warnings, *problems],
        scores=scoring.scores_table(scores),
        footnotes=scoring.footnotes(last),
        judged=judged,
        slider=slider(subject, last, acting),
        ranges=ranges_section(subject, last, acting),
        columns=columns_section(subject, rises),
        surface=surface,
        confusion=_confusion(subject, last) if subject.classes else None,
        answers=answers,
        suspects=_suspects(subject),
        is_table_model=acting.is_table_model,
        searched="training and test rows" if subject.test else "training rows",
        training=_training(subject, flat, remarks),
    )


def _summary(subject: Subject, scores: Scores, judged: str) -> str:
    baseline, sentences = scores["baseline"], []
    found = {} if subject.positive is None else scores["classes"][subject.positive]
    if not subject.classes:
        unit = f" {subject.unit}".rstrip()
        sentences.append(f"the answers are off by {amount(scores['mae'])}{unit} on average.")
        sentences.append(f"The baseline's are off by {amount(baseline['mae'])}.")
    elif found.get("recall") is None or scores["threshold"] == 0.5:
        sentences.append(f"{share(scores['accuracy'])} of the answers are right.")
        sentences.append(f"The baseline gets {share(baseline['accuracy'])}.")
    else:  # such a threshold gives up accuracy on purpose
        flagged = float(np.mean(subject.judged.answers == subject.positive))
        sentences.append(f"the threshold {scores['threshold']:g} flags {share(flagged)}.")
    if found.get("recall") is not None:
        sentences.append(
            f"The model finds {share(found['recall'])} of the “{found['class']}” rows."
        )
    if found.get("precision") is not None:
        sentences.append(
            f"It is right about {share(found['precision'])} of the rows that it flags."
        )
    if not subject.test:
        sentences.append("It has learnt these rows, so expect less on new ones.")
    return f"On {scores['rows']:,} {judged}, {' '.join(sentences)}"


class _ConfusionRow(NamedTuple):
    name: str
    cells: list[tuple[int, float]]  # each count, and its shade
    recall: str
    precision: str


def _confusion(subject: Subject, scores: Scores) -> dict[str, Any]:
    truth, said, classes = subject.judged.truth.astype(int), subject.judged.answers, subject.classes
    mistakes = np.bincount(truth[(truth != said) & (truth >= 0)], minlength=len(classes))
    shown = np.sort(np.argsort(-mistakes, kind="stable")[:MOST_CLASSES])
    rows = []
    for index in shown:
        counts = np.bincount(said[truth == index], minlength=len(classes))
        shades = (0.45 * np.sqrt(counts / max(1, int(counts.sum())))).round(2)
        cells = list(zip(counts[shown].tolist(), shades[shown].tolist(), strict=True))
        rates = (share(scores["classes"][index][name]) for name in ("recall", "precision"))
        rows.append(_ConfusionRow(shortened(classes[index], 300), cells, *rates))
    notes = []
    if len(shown) < len(classes):
        notes.append(f"These are the {len(shown)} classes with most mistakes, of {len(classes):,}.")
    if np.any(truth < 0):
        notes.append("Rows with an unknown label are not shown.")
    is_numbered = sum(len(row.name) + 2 for row in rows) > max(30, 4 * len(rows))
    return {"rows": rows, "is_numbered": is_numbered, "note": " ".join(notes)}


def _suspects(subject: Subject) -> TextTable:
    scored, classes, rows = subject.suspected, subject.classes, []
    digits = 4 + int(np.log10(1 + abs(scored.truth.mean()) / (scored.truth.std() or 1)))
    for row in insights.suspects(scored, MOST_SUSPECTS):
        truth, output, answer = scored.truth[row], scored.outputs[row], scored.answers[row]
        if classes:
            names = (shortened(classes[int(index)], 300) for index in (truth, answer))
            cells = [*names, f"{output[int(truth)]:.3f}"]
        else:
            cells = [f"{truth:,.12g}", amount(output, digits), amount(output - truth)]
        rows.append([*subject.place(row).values(), *cells])
    last = "probability of the label" if classes else "error"
    return [[*subject.place(0), "label", "answer", last], *rows]


def _training(subject: Subject, flat: list[Any], remarks: list[str]) -> dict[str, Any]:
    history, net, has_several = subject.histories[0], subject.net, len(subject.histories) > 1
    if has_several:
        remarks.append("Each line is a network. The two losses can be of different kinds.")
    titles = {"loss": "Training loss", "validation_loss": "Validation loss"}
    units = [["layer", "activation", "units", "idle"]]
    for i, idle in enumerate(flat):
        if idle is not None:
            kind, size = net.layers[i].activation.name, f"{net.sizes[i + 1]:,}"
            units.append([str(i), kind, size, f"{idle:.0%} {flat_word(subject, i)}"])
    return {
        "remarks": remarks,
        "curves": [
            charts.svg(charts.curves, subject, *e) for e in titles.items() if e[0] in history
        ],
        "which": "first network" if has_several else "network",
        "gradients": "gradient_size" in history and charts.svg(charts.gradient_sizes, history),
        "units": units,
    }
