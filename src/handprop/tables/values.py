"""A whole column read as numbers or dates. What one cell leaves open, the others may settle."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from handprop.tables.dates import ORDERS, is_date, orders_allowed, parse_date
from handprop.tables.spelling import decimal_mark, fold, parse_number
from handprop.tables.table import Cells, Table, counted

_WITH_UNIT = re.compile(r".*\d ?([^\d\s.,+-][^\d]{0,10}[23]?)")


class Values(NamedTuple):
    values: np.ndarray  # float64, NaN where the cell is missing or stray
    stray: np.ndarray  # the rows whose cell is neither a finite value nor missing
    form: str = ""  # how they are written: the numbers' unit, or the dates' order

    def strictly(self, table: Table, column: int, noun: str, advice: str = "") -> np.ndarray:
        """The values, unless a cell is stray."""
        if len(self.stray):
            more = f", and so for {counted(len(self.stray) - 1, 'more row')}" * (
                len(self.stray) > 1
            )
            raise ValueError(
                f"{table.cite(column, self.stray[0])} instead of a {noun}{more}."
                f" Mend or empty the cell{advice}"
            )
        return self.values


def read_numbers(table: Table, column: int, unit: str | None = None) -> Values:
    """With no `unit` given, one that several cells carry, as in `70 kg`, is looked for."""
    known = table.conventions
    mark = known.decimal or known.usual_decimal or "."
    cells = table.cells(column, mark)
    unit = _common_unit(cells.texts) if unit is None else unit

    def bare(text: str) -> str:
        return fold(text).removesuffix(unit) if unit else text

    is_open = known.usual_decimal is None and (
        known.doubts_points or any("," in t for t in cells.texts)
    )
    if not known.decimal and (is_open or decimal_mark(map(bare, cells.texts)) not in (None, mark)):
        texts = table.cells(column, None).texts
        if own := decimal_mark(map(bare, texts)):
            mark, cells = own, table.cells(column, own)
        elif is_open:
            doubtful = "[.,]" if known.doubts_points else ","
            for text in texts:
                if re.search(doubtful + r"\d", text) and parse_number(bare(text)) is not None:
                    raise ValueError(
                        f"{table.cite_text(column, text)}, and no cell shows whether that marks"
                        " decimals or thousands: give --decimal comma or --decimal point"
                    )
    return _parsed(cells, lambda text: parse_number(bare(text), mark), unit)


def _common_unit(texts: list[str]) -> str:
    words = [
        fold(text) for text in texts[:1000] if all(parse_number(text, m) is None for m in ".,")
    ]
    units = [match[1] for match in map(_WITH_UNIT.fullmatch, words) if match]
    return units[0] if len(set(units)) == 1 and len(units) >= max(5, len(words) - 2) else ""


def read_dates(table: Table, column: int, usual_order: str = "") -> Values:
    """`usual_order` applies if the table itself does not show one."""
    cells, name, known = table.cells(column, None), table.names[column], table.conventions
    allowed = orders_allowed(cells.texts, doubts_year_first=usual_order != "year-first")
    if not allowed:
        raise ValueError(f"column {name!r} has both day-first and month-first dates")
    if known.dates and known.dates not in ORDERS:
        raise ValueError(f"dates are {' or '.join(ORDERS)}, not {known.dates!r}")
    is_dotted = all("." in text[:3] for text in cells.texts if is_date(text))
    # A file's earlier parts bind the later ones, whatever those few rows suggest.
    order = known.dates or known.date_orders.get(name)
    if not order and (len(allowed) == 1 or len({tuple(days) for days in allowed.values()}) > 1):
        hints = [usual_order, *([*allowed] if len(allowed) == 1 else ["day-first"] * is_dotted)]
        order = next((hint for hint in hints if hint in allowed), None)
        if order is None:
            dates = filter(is_date, cells.texts)
            text = next(text for text in dates if len({parse_date(text, o) for o in allowed}) > 1)
            raise ValueError(
                f"{table.cite_text(column, text)}, and no cell shows how to read it:"
                f" give --dates {' or '.join(allowed)}"
            )
        known.date_orders[name] = order
    return _parsed(cells, lambda text: parse_date(text, order or "day-first"), order or "")


def _parsed(cells: Cells, parse: Callable[[str], float | None], form: str) -> Values:
    parsed = np.array([*(np.inf if (x := parse(text)) is None else x for text in cells.texts), 0])
    values = np.where(cells.codes < 0, cells.numbers, parsed[cells.codes])
    is_stray = np.isinf(values)
    return Values(np.where(is_stray, np.nan, values), np.flatnonzero(is_stray), form)
