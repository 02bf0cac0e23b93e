"""Choose each column's encoding. The columns given here hold training rows alone."""

from collections.abc import Collection, Sequence

import numpy as np

from handprop.tables.cells.columns import Column, is_named_like_id
from handprop.tables.cells.labels import Labels
from handprop.tables.cells.numbers import NumberFormat
from handprop.tables.decide.evidence import Evidence, merge_spellings
from handprop.tables.decide.ids import is_row_id
from handprop.tables.encode.encoding import Encoding, Scale, number_parts, scaled
from handprop.tables.encode.text import are_phrases, are_words, sample_of, tokens_to_know
from handprop.tables.notes import Notes, listed
from handprop.tables.statistics import mean_and_deviation

MOST_ONE_HOT = 256  # values; a column with more is embedded
MOST_LEVELS = 100_000
SAMPLE_ROWS = 100_000  # enough for quantiles
ROW_ID, ID, FREE_TEXT = "a row id", "an id", "free text or an id"
GUESSES = (ROW_ID, ID, FREE_TEXT)  # the reasons to leave a column out that could be mistaken


def choose_encodings(
    evidence: Evidence, roles: Collection[str | None], bins: int, is_robust: bool, notes: Notes
) -> list[Encoding]:
    """`roles` are the columns that name a group, a series or the time. Those always stay."""
    encodings, merges = [], []
    for column in evidence.features:
        has_role = column.name in roles
        if not has_role and _is_text(column):
            encodings.append(_text(column, notes))
        elif not has_role and column.is_scattered:
            reason = ID if is_named_like_id(column.name) else FREE_TEXT
            encodings.append(Encoding(column.name, "ignore", reason))
        elif isinstance(column.data, Labels):
            merged, spellings = merge_spellings(column, evidence)
            merges += [f"{spelled} in {column.name!r}" for spelled in spellings]
            encodings.append(_levels(merged, is_id=has_role or is_named_like_id(column.name)))
        elif not has_role and is_row_id(column, evidence):
            encodings.append(Encoding(column.name, "ignore", ROW_ID))
        else:
            encodings.append(_numbers(column, bins, is_robust))
    if merges:
        notes.say(f"Taking as one value: {listed(merges, separator='; ')}.")
    if all(encoding.kind == "ignore" for encoding in encodings):
        return _last_resort(encodings, evidence.features, bins, is_robust)
    return encodings


def _last_resort(
    encodings: list[Encoding], columns: Sequence[Column], bins: int, is_robust: bool
) -> list[Encoding]:
    """With nothing else to learn from, a counter is the x of y = f(x)."""
    return [
        _numbers(column, bins, is_robust) if encoding.reason == ROW_ID else encoding
        for encoding, column in zip(encodings, columns, strict=True)
    ]


def _is_text(column: Column) -> bool:
    """Free text, or so many phrases, such as the names of products, that new ones will come."""
    labels = column.data
    if not isinstance(labels, Labels) or column.is_forced or is_named_like_id(column.name):
        return column.is_text
    has_many = int(np.count_nonzero(labels.counts)) > MOST_ONE_HOT
    if column.is_scattered:
        return are_words(sample_of(labels, 1000))
    return has_many and are_phrases(sample_of(labels, 1000))


def _text(column: Column, notes: Notes) -> Encoding:
    assert isinstance(column.data, Labels)
    tokens, size = tokens_to_know(column.data)
    if not tokens and column.is_text:
        notes.warn(f"Left out {column.name!r}, since no word is in three rows but not in all.")
        return Encoding(column.name, "ignore", "no words to learn from")
    if not tokens:
        return Encoding(column.name, "ignore", FREE_TEXT)
    return Encoding(column.name, "text", lookups=size, tokens=tokens)


def _levels(column: Column, is_id: bool) -> Encoding:
    """A value seen in one row teaches nothing, and could identify that row. It is not kept."""
    labels = column.data
    assert isinstance(labels, Labels)
    counts, has_missing = labels.counts, bool(np.any(labels.codes < 0))
    seen = np.count_nonzero(counts)
    if seen + has_missing < 2:
        return Encoding(column.name, "ignore", "constant" if seen else "empty")
    if counts.max() < 2 and not has_missing:
        return Encoding(column.name, "ignore", ID if is_id else FREE_TEXT)
    commonest = np.argsort(-counts, kind="stable")[:MOST_LEVELS]
    is_level = np.zeros(len(counts), bool)
    is_level[commonest] = counts[commonest] >= 2
    levels = [labels.texts[code] for code in np.flatnonzero(is_level)]
    is_embedded = len(levels) > MOST_ONE_HOT
    return Encoding(
        column.name,
        "category",
        levels=levels,
        has_other=bool(seen > is_level.sum() and not is_id),  # an unknown id sets no input
        has_missing=has_missing,
        is_id=is_id,
        lookups=int(is_embedded),
    )


def _numbers(column: Column, bins: int, is_robust: bool) -> Encoding:
    present = column.present
    has_missing = len(present) < len(column.identities)
    if len(present) == 0:
        return Encoding(column.name, "ignore", "empty")
    parts, part_bins = number_parts(column.kind, present), _bins_by_part(present, bins)
    scales = [
        _scale(part, parts[part], count, is_robust)
        for part, count in part_bins.items()
        if part in parts and parts[part].min() < parts[part].max()
    ]
    units = []
    if isinstance(column.form, NumberFormat) and column.form.flags_units:
        units = column.form.units
    if not (scales or has_missing or units):
        return Encoding(column.name, "ignore", "constant")
    return Encoding(
        column.name,
        column.kind,
        form=column.form,
        is_lenient=column.is_forced,
        scales=scales,
        levels=units,
        has_missing=has_missing,
    )


def _bins_by_part(values: np.ndarray, bins: int) -> dict[str, int]:
    """The parts of a number or a date that are inputs, and how many bins each gets."""
    years = (values.max() / 2 - values.min() / 2) / (365 / 2)  # halved, so that nothing overflows
    parts = {"value": bins}
    if years > 0.4:  # in less, the season only repeats the count, and bends a forecast back
        parts |= {"sine of the year": 0, "cosine of the year": 0}
    parts["day of the month"] = 0
    if years > 2 and bins:  # a single day, such as a holiday, has then come twice
        parts |= {"month": bins, "day of the month": 3 * bins}
    return parts | {"day of the week": bins, "time of day": bins}


def _scale(part: str, values: np.ndarray, bins: int, is_robust: bool) -> Scale:
    low, high = float(values.min()), float(values.max())
    sample = _without_residue(np.sort(values[:: 1 + len(values) // SAMPLE_ROWS]))
    if is_robust:
        lower, centre, upper = np.quantile(sample, [0.25, 0.5, 0.75])
        # A column that is mostly one value has little or no range between its quartiles.
        spread = upper - lower or high / 2 - low / 2
    else:
        centre, spread = mean_and_deviation(values)
    sample = scaled(sample, centre, spread)
    edges = _edges(sample, bins)
    means = np.clip((sample[:, None] - edges[:-1]) / np.diff(edges), 0, 1).mean(axis=0)
    unsquashed = []
    if part == "value" and is_robust and bins and sample.std() > 1e-6:
        unsquashed = np.array([sample[0], sample[-1], sample.mean(), sample.std()]).tolist()
    return Scale(
        part, float(centre), float(spread), low, high, edges.tolist(), means.tolist(), unsquashed
    )


def _edges(sample: np.ndarray, bins: int) -> np.ndarray:
    """Quantiles, where a value that comes n times counts √n: it needs no more than one edge."""
    edges, counts = np.unique(sample.astype(np.float32), return_counts=True)
    if len(edges) > bins + 1:
        places = np.cumsum(np.sqrt(counts)) - np.sqrt(counts) / 2
        wanted = np.linspace(places[0], places[-1], bins + 1)
        chosen = np.interp(wanted, places, np.arange(len(edges))).round().astype(int)
        edges = np.unique(edges[chosen])
    return edges.astype(float) if len(edges) > 2 else np.zeros(0)  # one bin is only the number


def _without_residue(sample: np.ndarray) -> np.ndarray:
    """Sorted numbers, with those that differ only by rounding residue made equal.

    Residue lies around zero or the median. It is tiny, and a wide gap parts it from real values.
    """
    for centre in (0.0, sample[len(sample) // 2]):
        distances = np.abs(sample / 2 - centre / 2)  # halved, so that none overflows
        tiny = max(1e-5, 1e-13 * abs(centre))
        if not np.any((distances > 0) & (distances < tiny)):
            continue
        steps = np.unique(distances[distances > 0])
        is_edge = (steps[:-1] < tiny) & (steps[:-1] < 1e-4 * steps[1:])
        is_edge[-1:] &= steps[-2:-1] < 1e-12  # one value alone beyond the gap may be a wild one
        if is_edge.any():
            sample = np.where(distances <= steps[:-1][is_edge].max(), centre, sample)
    return sample
