"""Every option, declared once for the command, its help, `train` and the estimators.

`Settings` holds them all. Its base classes are the sections of the help, and the estimators
inherit the sections that apply to them. This file imports nothing slow.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args, get_origin


def option(text: str = "", metavar: str | None = None, default: Any = None) -> Any:
    return field(default=default, metadata={"help": text, "metavar": metavar})


def choices(annotation: Any) -> tuple[str, ...]:
    """The words that a setting of this type may take, if it has a fixed set."""
    for part in get_args(annotation):
        if get_origin(part) is Literal:
            return get_args(part)
    return ()


# scikit-learn's estimators bring their own comparison and text, and must not be frozen.
@dataclass(kw_only=True, eq=False, repr=False)
class CellSettings:
    """Where cells are ambiguous."""

    decimal: Literal["point", "comma", ".", ","] | None = option("the decimal mark", "point|comma")
    dates: Literal["day-first", "month-first", "year-first"] | None = option(
        "how to read 01/02/2024"
    )
    missing: Sequence[str | float] | str | float | None = option(
        "a value that stands for an empty cell, in any column", "VALUE"
    )


@dataclass(kw_only=True, eq=False, repr=False)
class FileSettings:
    """Where a file is ambiguous."""

    header: bool | None = option("whether it has column names")
    encoding: str | None = option("of a CSV file, such as cp1251 or gbk", "NAME")
    sheet: str | int | None = option("of a workbook: its name, or its number from 1", "NAME")


@dataclass(kw_only=True, eq=False, repr=False)
class ColumnSettings:
    """What the columns are."""

    types: Mapping[Any, str] | None = option(
        "number, category, date, text or ignore", "COLUMN=TYPE"
    )
    group: str | None = option("keep rows that share it on one side, or none", "COLUMN")
    time: str | None = option("hold out the latest rows by it, or none", "COLUMN")


@dataclass(kw_only=True, eq=False, repr=False)
class ThresholdSettings:
    """The threshold between two classes."""

    threshold: float | None = option("answer positive from this probability up", "P")
    recall: float | None = option("choose it to find this share of the positive rows", "SHARE")
    miss_cost: float | None = option("choose it by the cost of a missed positive row", "COST")
    false_alarm_cost: float | None = option("and of a wrongly flagged row (default: 1)", "COST")


@dataclass(kw_only=True, eq=False, repr=False)
class ClassSettings(ThresholdSettings):
    """Classes."""

    class_weight: str | Mapping[Any, float] | None = option("or balanced", "CLASS=WEIGHT")
    positive: str | float | None = option(
        "default: yes, true, 1, or else the rarer of two", "CLASS"
    )


@dataclass(kw_only=True, eq=False, repr=False)
class NetworkSettings:
    """The networks. Each default suits the table, and is printed."""

    effort: Literal["low", "medium", "high"] | None = option(
        "more takes longer, and is more accurate (default: medium)"
    )
    layers: Sequence[int] | None = option("hidden layer sizes, or none", "N,N")
    activation: str | None = option("relu, gelu, silu, tanh, sigmoid, ...", "NAME")
    loss: (
        Literal[
            "cross_entropy", "binary_cross_entropy", "squared_error", "absolute_error", "poisson"
        ]
        | None
    ) = option()
    optimizer: (
        Literal["muon", "adamw", "adam", "sgd", "levenberg_marquardt", "natural_gradient"] | None
    ) = option()
    rate: float | None = option("the peak learning rate")
    momentum: float | None = option("SGD's momentum, or Adam's first beta")
    schedule: Literal["cosine", "constant"] | None = option()
    batch_size: int | None = option(metavar="N")
    epochs: int | None = option(metavar="N")
    dropout: float | None = option(metavar="SHARE")
    weight_decay: float | None = option(metavar="X")
    lasso: float | None = option("how hard the first layer is pruned; 0 for not at all", "X")
    label_smoothing: float | None = option(metavar="SHARE")
    members: int | None = option("how many networks are averaged", "N")
    bins: int | None = option("of each number's encoding; 0 for none", "N")
    scaling: Literal["robust", "standard"] | None = option()
    validation_fraction: float | None = option("0 keeps the last weights", "SHARE")


@dataclass(kw_only=True, eq=False, repr=False)
class RunSettings:
    """The task and its rows."""

    task: Literal["classify", "regress"] | None = option("default: judged from the target")
    exact_labels: bool = option("classes as written: a is not A, and NA is one", default=False)
    ignore: Sequence[str] | str | None = option("leave it out", "COLUMN")
    weight: str | None = option("how much each row counts", "COLUMN")
    test_fraction: float = option("held out for the score (default: 0.2)", "SHARE", default=0.2)
    seed: int = option("of the split and the starting weights", default=0)


@dataclass(kw_only=True, eq=False)
class Settings(
    NetworkSettings, FileSettings, CellSettings, ClassSettings, ColumnSettings, RunSettings
):
    """The options of `handprop train`, under their Python names. None suits the table."""

    def expect_known_words(self) -> None:
        for name, declared in self.__dataclass_fields__.items():
            value, words = getattr(self, name), choices(declared.type)
            if words and value is not None and value not in words:
                listing = ", ".join(map(repr, words))
                raise ValueError(f"unknown {name} {value!r}: choose from {listing}")


def as_list(setting: Any) -> list[Any]:
    """A setting that may be left out, one value, or several."""
    if setting is None:
        return []
    is_one = isinstance(setting, str) or not hasattr(setting, "__iter__")
    return [setting] if is_one else list(setting)
