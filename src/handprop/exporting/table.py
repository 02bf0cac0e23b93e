"""A table model in ONNX: from its columns, through its encoding and networks, to its answers."""

import json
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from jax import Array

from handprop.core.network import Network
from handprop.exporting import inputs
from handprop.exporting.conversion import Rows, convert
from handprop.exporting.graph import Graph
from handprop.exporting.operations import with_fused_gelu
from handprop.tables.cells.dates import missing_days
from handprop.tables.cells.values import Conventions
from handprop.tables.encode.encoding import MISSING, date_parts, scaled
from handprop.tables.encode.series_scales import SeriesScales, series_entries
from handprop.tables.model import TableModel
from handprop.tables.notes import listed, some
from handprop.tables.outputs import network_outputs
from handprop.tables.read.names import apart_from
from handprop.tables.settings import CellSettings
from handprop.tables.tasks import Classification
from handprop.training.members import select

OUTPUTS = ("prediction", "probabilities", "lower", "upper")
# The calendar repeats after 400 years. These are the days from 1970 to each month of the first 400.
MONTH_STARTS = np.arange("0000-01", "0400-02", dtype="M8[M]").astype("M8[D]").astype(float)


def table_graph(model: TableModel, coverage: float | None) -> onnx.ModelProto:
    if faults := [f"{e.name!r} {why}" for e in model.used if (why := inputs.why_not(e))]:
        raise ValueError(
            f"the model cannot be exported, since {listed(faults, separator=', and ')}. Train it"
            " with --ignore COLUMN, or with --type COLUMN=category if the values repeat"
        )
    if coverage is not None:
        model.ranges_for(coverage)
    names = apart_from(OUTPUTS, [encoding.name for encoding in model.used])
    graph, target = Graph([*names, *OUTPUTS]), model.target
    values, dates = _read(graph, model, names)
    numbers = [_series_numbers(graph, model, model.series, values)] if model.series else []
    nets, shares = _distinct_networks(model)

    def answer(values: Array, dates: Array, *numbers: Array) -> dict[str, Any]:
        matrix: Any = _compact(model, values, dates, *numbers)
        xs, is_classes = model.expansion(matrix), bool(target.classes)
        each = jax.vmap(lambda net: network_outputs(net, xs, is_classes))(nets)
        mean: Any = jnp.sum(jnp.expand_dims(shares, range(1, each.ndim)) * each, axis=0)
        outputs = model.from_network(mean, matrix)
        found = {"outputs": outputs, "decided": target.decide(outputs)}
        if coverage is not None:
            bounds = model.ranges_for(coverage).bounds(model, matrix, xs, outputs, coverage)
            found |= {"lower": bounds[:, 0], "upper": bounds[:, 1]}
        return found

    found = convert(graph, answer, values, dates, *numbers)
    metadata = {"target": target.name}
    if isinstance(target, Classification):
        classes = np.array(target.classes)
        chosen = graph.add("Gather", classes, found["decided"].name)
        graph.output("prediction", chosen, classes.dtype, (), _class_meaning(target, classes))
        order = f"float64: one for each class, in the order {some(target.classes)}"
        graph.output("probabilities", found["outputs"].name, float, classes.shape, order)
        return graph.finished(metadata | {"classes": json.dumps(target.classes)})
    unit = f" in {target.form.unit}" if target.form.unit else ""
    graph.output("prediction", found["outputs"].name, float, (), f"float64: {target.name!r}{unit}")
    for end in ("lower", "upper") if coverage is not None else ():
        graph.output(
            end,
            found[end].name,
            float,
            (),
            f"float64: the {end} end of a {100 * (coverage or 0):g}% range",
        )
    return graph.finished(metadata)


def _distinct_networks(model: TableModel) -> tuple[Network, np.ndarray]:
    """A model may repeat a network. Here each runs once, and has its share of the mean."""
    keys = [[np.asarray(a).tobytes() for a in jax.tree.leaves(net)] for net in model.members]
    firsts, counts = np.unique([keys.index(key) for key in keys], return_counts=True)
    return with_fused_gelu(select(model.networks, firsts)), counts / len(keys)


def _class_meaning(target: Classification, classes: np.ndarray) -> str:
    kind = "string" if classes.dtype.kind == "U" else classes.dtype.name
    if target.positive is None:
        return f"{kind}: the likeliest {target.name!r}"
    positive = target.classes[target.positive]
    return (
        f"{kind}: {target.name!r}, which is {positive!r} from probability {target.threshold:g} up"
    )


def _read(graph: Graph, model: TableModel, names: list[str]) -> tuple[Rows, Rows]:
    """[rows, used columns] of numbers, codes and days; and [rows, dates × 2] of months and days."""
    conventions, numbers, categories, dates = model.conventions(CellSettings()), {}, {}, []
    for place, (name, encoding) in enumerate(zip(names, model.used, strict=True)):
        graph.input(name, float if encoding.kind == "number" else str, (), inputs.meaning(encoding))
        if encoding.kind == "number":
            numbers[place] = _without(graph, name, conventions.missing_numbers)
        elif encoding.kind == "category":
            categories[place] = name
        else:
            numbers[place], *in_year = _date(graph, name, conventions)
            dates += in_year
    rows = graph.add("Shape", names[0])

    def stacked(columns: list[str]) -> str:
        """[columns, rows], which fails unless the inputs have as many rows as the first."""
        shape = graph.add("Concat", [len(columns)], rows, axis=0)
        return graph.add("Reshape", graph.add("Concat", *columns, axis=0), shape, allowzero=1)

    parts = [stacked(list(numbers.values()))] if numbers else []
    if categories:
        encodings, texts = [model.used[i] for i in categories], stacked(list(categories.values()))
        parts.append(inputs.category_codes(graph, texts, encodings, conventions))
    in_order = graph.add(
        "Gather", graph.add("Concat", *parts, axis=0), np.argsort([*numbers, *categories])
    )
    values = Rows(graph.add("Transpose", in_order), float, (len(names),))
    return values, Rows(
        graph.add("Transpose", stacked(dates)), float, (len(dates),)
    ) if dates else values


def _without(graph: Graph, numbers: str, codes: list[float]) -> str:
    for code in codes:
        numbers = graph.add("Where", graph.add("Equal", numbers, code), np.nan, numbers)
    return numbers


def _date(graph: Graph, name: str, conventions: Conventions) -> list[str]:
    """The days since 1970, the month and its day."""

    def numbers(fields: Array) -> list[Array]:
        year, month, day, hour, minute, second = (fields[:, i] for i in range(6))
        place = (year % 400 * 12 + jnp.maximum(month, 1) - 1).astype(int)
        cycles = jnp.floor(year / 400) * (MONTH_STARTS[-1] - MONTH_STARTS[0])
        days = jnp.asarray(MONTH_STARTS)[place] + cycles + day - 1
        for code in missing_days(conventions):
            month = jnp.where(days == code, 0, month)
        days += (3600 * hour + 60 * minute + second) / 86400
        return [jnp.where(month == 0, jnp.nan, days), month - 1, day - 1]

    return [each.name for each in convert(graph, numbers, inputs.date_fields(graph, name))]


def _series_numbers(graph: Graph, model: TableModel, series: SeriesScales, values: Rows) -> Rows:
    """Find each row's series, one key after another. −1 is the last of the numbers: a new one."""
    used = [encoding.name for encoding in model.used]

    def column(name: str) -> str:
        return graph.add("Gather", values.name, np.int64(used.index(name)), axis=1)

    zero = onnx.numpy_helper.from_array(np.zeros(1, np.int64))
    found = graph.add("ConstantOfShape", graph.add("Shape", values.name, end=1), value=zero)
    known = np.zeros(len(series.keys), int)
    for name, keys in zip(series.columns, np.transpose(series.keys), strict=False):
        distinct, codes = np.unique(keys, return_inverse=True)
        code = graph.look_up(column(name), _places(distinct), np.int64(len(distinct)))
        pair = graph.add("Add", graph.add("Mul", found, np.int64(len(distinct) + 1)), code)
        pairs, known = np.unique(known * (len(distinct) + 1) + codes, return_inverse=True)
        found = graph.look_up(pair, _places(pairs), np.int64(-1))
    numbers = series.numbers[[*np.argsort(known), -1]]
    return Rows(graph.add("Gather", numbers, found), float, numbers.shape[1:])


def _places(values: np.ndarray) -> dict[Any, int]:
    return {value: place for place, value in enumerate(values.tolist())}


def _compact(model: TableModel, values: Array, dates: Array, *numbers: Array) -> Array:
    """`Schema.compact`, for all the columns at once."""
    more: list[Array] = []  # the parts of dates, which follow the columns
    entries = []  # each one's source, centre, spread, and value if it is missing
    for place, encoding in enumerate(model.used):
        sources = {"value": place}
        if encoding.kind == "date":
            number = [e.name for e in model.used if e.kind == "date"].index(encoding.name)
            parts = date_parts(values[:, place], dates[:, 2 * number], dates[:, 2 * number + 1])
            for scale in encoding.scales:
                sources[scale.part] = len(model.used) + len(more)
                more.append(parts[scale.part])
        entries += [(sources[s.part], s.centre, s.spread, 0) for s in encoding.scales]
        if encoding.kind == "category":
            entries.append((place, 0, 1, MISSING))
        elif encoding.has_missing:
            entries.append((place, 0, np.inf, MISSING))
    source, centre, spread, if_missing = np.array(entries).T[:, None]
    x = jnp.concatenate([values, *(part[:, None] for part in more)], 1)[:, source[0].astype(int)]
    matrix = jnp.where(jnp.isnan(x), if_missing, scaled(x, centre, spread))
    if series := model.series:
        used = [encoding.name for encoding in model.used]
        times = None if series.time is None else values[:, used.index(series.time)]
        matrix = jnp.concatenate([matrix, series_entries(numbers[0], times)], 1)
    return matrix.astype(np.float32)
