"""What the commands share in opening files and models."""

from argparse import Namespace
from dataclasses import fields

from handprop.saving import load
from handprop.tables.model import TableModel
from handprop.tables.notes import Notes
from handprop.tables.settings import Settings
from handprop.views.text import note


def settings_from(options: Namespace) -> Settings:
    given = {field.name: getattr(options, field.name, None) for field in fields(Settings)}
    if given["types"]:
        given["types"] = dict(given["types"])
    if weights := given["class_weight"]:
        if "balanced" in weights and len(weights) > 1:
            raise ValueError("give --class-weight balanced, or weights for classes, but not both")
        given["class_weight"] = "balanced" if "balanced" in weights else dict(weights)
    return Settings(**{name: value for name, value in given.items() if value is not None})


def open_model(options: Namespace) -> tuple[TableModel, Settings]:
    model, settings = load(options.model), settings_from(options)
    if not isinstance(model, TableModel):
        raise ValueError(
            f"{options.model} holds bare weights, with no record of a table's columns. Open it"
            " from Python with handprop.load, or make a model with `handprop train`"
        )
    return with_threshold_for(model, settings), settings


def with_threshold_for(model: TableModel, settings: Settings) -> TableModel:
    """With the threshold that the options give or choose."""
    return model.with_threshold_for(settings, Notes(note))
