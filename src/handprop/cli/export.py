"""`handprop export`: write a model as an ONNX file, and say what its inputs must hold."""

from argparse import Namespace

from handprop.cli.inputs import settings_from, with_threshold_for
from handprop.exporting.export import export
from handprop.saving import load
from handprop.tables.act.thresholds import threshold_options
from handprop.tables.model import TableModel
from handprop.views.text import grid, note


def run(options: Namespace) -> int:
    model, settings = load(options.model), settings_from(options)
    if isinstance(model, TableModel):
        model = with_threshold_for(model, settings)
    elif threshold_options(settings):
        raise ValueError("only a table model has a threshold")
    try:
        sides = export(options.out, model, coverage=options.interval)
    except (ModuleNotFoundError, TypeError) as error:
        raise ValueError(error) from error
    tables = ([[side, ""], *values.items()] for side, values in sides.items())
    print("\n\n".join(grid(table, left=2) for table in tables))
    note(f"Wrote {options.out}.")
    return 0
