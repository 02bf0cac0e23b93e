"""One sheet of a workbook as a table. Each cell keeps the type that the workbook gives it."""

from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetVisibleEnum,
)

from handprop.tables.notes import Notes, some
from handprop.tables.read.arrays import cell_text
from handprop.tables.read.layout import HEAD_ROWS, Expected, Record, find_layout, without_footer
from handprop.tables.read.table import Places, Table
from handprop.tables.settings import FileSettings


def workbook_parts(
    file: IO[bytes], settings: FileSettings, expected: Expected, notes: Notes
) -> Iterator[Table]:
    try:
        workbook = CalamineWorkbook.from_filelike(file)
        sheet, merged = _chosen_sheet(workbook, settings.sheet, notes)
        rows = sheet.to_python()
    except CalamineError as error:
        raise ValueError(f"the workbook cannot be read: {error}") from error
    rows_above, columns_before = sheet.start or (0, 0)
    for (top, left), (bottom, right) in merged:
        first, column = top - rows_above, left - columns_before
        if left == right and first >= 0 and 0 <= column < sheet.width:
            for row in rows[first + 1 : bottom - rows_above + 1]:  # it stands beside each of them
                row[column] = rows[first][column]
    head = [
        Record(rows_above + number, [cell_text(cell) for cell in row])
        for number, row in enumerate(rows[:HEAD_ROWS], 1)
        if any(cell != "" for cell in row)
    ]
    if not head:
        raise ValueError(f"the sheet {sheet.name!r} is empty")
    layout = find_layout(head, sheet.width, settings.header, expected, notes)

    first = max(0, layout.skipped_lines - rows_above)
    body = rows[first:]
    columns = [[None if row[i] == "" else row[i] for row in body] for i in range(sheet.width)]
    places = Places("row", rows_above + first + 1 + np.arange(len(body)))
    return without_footer([Table(layout.names, columns, layout.has_header, places)], layout, notes)


def _chosen_sheet(
    workbook: CalamineWorkbook, wanted: str | int | None, notes: Notes
) -> tuple[CalamineSheet, list[Any]]:
    """By default, the first visible sheet that holds anything. Also its ranges of merged cells."""
    names = workbook.sheet_names

    def load(name: str) -> tuple[CalamineSheet, list[Any]]:
        try:
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
        except MergedCellsNotSupported:  # in an OpenDocument file
            return workbook.get_sheet_by_name(name, load_merged_cells=False), []
        return sheet, sheet.merged_cell_ranges

    if wanted is None:
        shown = [s.name for s in workbook.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        filled = (each for each in map(load, shown) if each[0].height)
        sheet, merged = next(filled, None) or load(names[0])
        if len(shown) > 1:
            notes.say(f"Reading the sheet {sheet.name!r}. --sheet chooses among {some(shown)}.")
        return sheet, merged
    numbered = {str(number): name for number, name in enumerate(names, 1)}
    named = {name.casefold(): name for name in names}
    if (found := (numbered | named).get(str(wanted).casefold())) is None:
        raise ValueError(f"there is no sheet {wanted!r}. The sheets are {some(names, 30)}")
    return load(found)
