"""A table's columns as inputs of an ONNX graph. Each becomes float64 numbers, NaN where missing."""

import numpy as np

from handprop.exporting.conversion import Rows
from handprop.exporting.graph import Graph
from handprop.tables.cells.labels import NO_LABEL
from handprop.tables.cells.numbers import NumberFormat
from handprop.tables.cells.values import Conventions
from handprop.tables.encode.encoding import OTHER, Encoding
from handprop.tables.encode.surprises import Surprises
from handprop.tables.read.frames import from_memory

_LEAP_YEAR = r"\d\d(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00"
_DAY = r"(0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31"
_TIME = r"([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?(Z|[+-]\d\d(:?\d\d)?)?"
ISO_DATE = rf"((\d{{4}}-({_DAY})|({_LEAP_YEAR})-02-29)([T ]{_TIME})?)?"
DATE_EXAMPLES = "2024-03-31 or 2024-03-31 14:05:00"


def why_not(encoding: Encoding) -> str | None:
    """Why a column cannot be exported, if it cannot."""
    if encoding.kind == "text":
        return "is free text, whose words ONNX cannot hash"
    if isinstance(encoding.form, NumberFormat) and encoding.form.flags_units:
        return "has numbers in several units"
    return None


def meaning(encoding: Encoding) -> str:
    """What the column's input must hold."""
    if encoding.kind == "category":
        examples = " or ".join(map(repr, encoding.levels[:2]))
        return f'string: a value as in training, such as {examples}; "" if missing'
    if encoding.kind == "date":
        zone = getattr(encoding.form, "zone", None)
        clock = f", on the clock of {zone}" if zone else ""
        return f'string: a date such as {DATE_EXAMPLES}{clock}; "" if missing'
    spans = getattr(encoding.form, "spans", None)
    if spans and spans.pairs == "either":
        return "float64: a time as a number, such as 10.5 for 10:30; NaN if missing"
    unit = getattr(encoding.form, "unit", "")
    return f"float64: a number{f' in {unit}' if unit else ''}; NaN if missing"


def category_codes(
    graph: Graph, texts: str, encodings: list[Encoding], conventions: Conventions
) -> str:
    """From texts to codes, both [columns, rows]. One look-up serves all, which is quicker."""
    flat = graph.add("Reshape", texts, [-1])
    # With no delimiter, a split trims spaces. One more text keeps it from having no piece at all.
    pieces = graph.add(
        "StringSplit", graph.add("Concat", flat, np.array(["."]), axis=0), maxsplit=0
    )
    shape = graph.add("Shape", texts)
    trimmed = graph.add("Reshape", graph.add("Slice", pieces, [0], [-1]), shape, allowzero=1)
    table = {
        f"{number} {text}": code
        for number, encoding in enumerate(encodings)
        for text, code in _spellings(encoding, conventions).items()
    }
    numbers = np.array([[f"{number} "] for number in range(len(encodings))])
    return graph.look_up(graph.add("StringConcat", numbers, trimmed), table, np.float64(OTHER))


def _spellings(encoding: Encoding, conventions: Conventions) -> dict[str, int]:
    """ONNX matches text exactly. So the model's own reader says what each usual spelling means."""
    known = [*encoding.levels, *encoding.rare, *NO_LABEL, *conventions.missing, "NaN", "NaT"]
    known += ["true", "false", "yes", "no", "1", "0"]
    known += [text.removesuffix(".0") for text in known]
    known += [f"{text}.0" for text in known if text.removeprefix("-").isdecimal()]
    cases = (str, str.lower, str.upper, str.title)
    texts = sorted({spell(text) for text in known for spell in cases})
    column = encoding.read(from_memory({encoding.name: texts}, False).cells(0), conventions)
    codes = encoding.compact(column, Surprises())[0].tolist()
    return {text: code for text, code in zip(texts, codes, strict=True) if code != OTHER}


def date_fields(graph: Graph, name: str) -> Rows:
    """[rows, 6]: the year, month, day, hour, minute and second. A missing one is 0.

    ONNX can only split text. Each split first adds delimiters, so that every row has every piece.
    """

    def text(value: str) -> np.ndarray:
        return np.array(value, object)

    def pieces(value: str, delimiter: str, count: int) -> str:
        padded = graph.add("StringConcat", value, text(delimiter * count))
        every = graph.add("StringSplit", padded, delimiter=delimiter)
        return graph.add("Reshape", graph.add("Slice", every, [0], [count], [1]), [-1, count])

    def piece(value: str, number: int) -> str:
        return graph.add("Gather", value, np.int64(number), axis=1)

    halves = pieces(name, "T", 2)
    spaced = graph.add("StringConcat", piece(halves, 0), text(" "))
    halves = pieces(graph.add("StringConcat", spaced, piece(halves, 1)), " ", 2)
    time = piece(halves, 1)
    for start_of_offset in "Z+-":  # the model reads the clock as it is written
        time = piece(pieces(time, start_of_offset, 1), 0)
    fields = graph.add("Concat", pieces(piece(halves, 0), "-", 3), pieces(time, ":", 3), axis=1)
    # A graph cannot raise an error, but a cast can fail, and a runtime then shows its name.
    is_valid = graph.add("Unsqueeze", graph.add("RegexFullMatch", name, pattern=ISO_DATE), [1])
    lead = graph.add("Where", is_valid, text("0"), text("no"))
    error = f"each {name!r} must be empty or a date such as {DATE_EXAMPLES}"
    return Rows(graph.cast(graph.add("StringConcat", lead, fields), float, error), float, (6,))
