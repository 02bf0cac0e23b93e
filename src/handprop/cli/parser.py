"""The commands and their options. This file imports nothing slow."""

import argparse
import re
from dataclasses import Field, fields
from typing import Any, get_args

import handprop
from handprop.tables.settings import (
    CellSettings,
    ClassSettings,
    ColumnSettings,
    FileSettings,
    NetworkSettings,
    RunSettings,
    ThresholdSettings,
    choices,
)

FILE_HELP = "CSV, plain or compressed, Parquet or a workbook; - for standard input"


class _Once(argparse.Action):
    """For an option that names one thing, where a second would silently replace the first."""

    def __call__(self, parser: Any, options: Any, value: Any, flag: str | None = None) -> None:
        if (earlier := getattr(options, self.dest)) not in (None, value):
            parser.error(f"{flag} takes one {self.metavar}, but got both {earlier!r} and {value!r}")
        setattr(options, self.dest, value)


def _layers(text: str) -> tuple[int, ...]:
    if text in ("", "none"):
        return ()
    if not re.fullmatch(r"\d+([, ]+\d+)*", text):
        raise argparse.ArgumentTypeError(f"write sizes such as 64,32, or none, not {text!r}")
    return tuple(map(int, re.findall(r"\d+", text)))


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.rpartition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"write COLUMN=TYPE, not {text!r}")
    return name, value.strip().lower()


def _class_weight(text: str) -> tuple[str, float] | str:
    if text == "balanced":
        return text
    try:
        label, weight = _assignment(text)
        return label, float(weight)
    except ValueError, argparse.ArgumentTypeError:
        raise argparse.ArgumentTypeError(f"write balanced or CLASS=WEIGHT, not {text!r}") from None


# Where the command's form of a setting does not follow from its name and type.
FLAGS = {"types": ["--type"], "rate": ["--rate", "--learning-rate"]}
FORMS: dict[str, dict[str, Any]] = {
    "layers": {"type": _layers},
    "types": {"type": _assignment, "action": "append"},
    "class_weight": {"type": _class_weight, "action": "append"},
    "ignore": {"action": "append"},
    "missing": {"action": "append"},
    "group": {"action": _Once},
    "time": {"action": _Once},
    "weight": {"action": _Once},
    "sheet": {"action": _Once},
}


def _add_section(parser: argparse.ArgumentParser, section: Any) -> None:
    group = parser.add_argument_group(section.__doc__.rstrip("."))
    for setting in fields(section):
        flags = FLAGS.get(setting.name, [f"--{setting.name.replace('_', '-')}"])
        text = setting.metadata["help"]
        group.add_argument(*flags, dest=setting.name, default=None, help=text, **_form(setting))


def _form(setting: Field[Any]) -> dict[str, Any]:
    if setting.type is bool:
        return {"action": "store_true"}
    kind, *_ = get_args(setting.type) or [setting.type]
    if kind is bool:
        return {"action": argparse.BooleanOptionalAction}
    form = {"metavar": setting.metadata["metavar"], "choices": choices(setting.type) or None}
    return form | FORMS.get(setting.name, {"type": kind if kind in (int, float) else str})


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "handprop", description=handprop.__doc__, suggest_on_error=True
    )
    parser.add_argument("--version", action="version", version=f"handprop {handprop.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        sentence = f"{purpose[0].upper()}{purpose[1:]}."
        added = commands.add_parser(name, help=purpose, description=sentence, suggest_on_error=True)
        added.add_argument(
            "--device", help="cpu, gpu or gpu:1 (default: a GPU only for long training)"
        )
        return added

    train = command("train", "learn to predict one column of a table from the others")
    train.usage = "handprop train [FILE] [--target COLUMN] [options]"
    _add_training(train)
    predict = command("predict", "write a model's predictions for a table, as CSV")
    evaluate = command("evaluate", "score a model on a table that has the answers")
    for each in (predict, evaluate):
        each.add_argument("model", metavar="MODEL")
        each.add_argument("file", metavar="FILE", help=FILE_HELP)
    predict.add_argument(
        "--keep", action="append", default=[], metavar="COLUMN", help="copy it to the output"
    )
    predict.add_argument(
        "--reasons", type=int, metavar="N", help="name the N columns that moved each answer most"
    )
    export = command("export", "write a model as an ONNX file, which runs without JAX")
    export.add_argument("model", metavar="MODEL")
    export.add_argument("out", metavar="MODEL.onnx")
    for each in (predict, export):
        each.add_argument(
            "--interval",
            type=float,
            metavar="SHARE",
            help="add a range that holds, say, 0.9 of the true values",
        )
    for each in (train, evaluate):
        each.add_argument("--json", action="store_true", help="write the results as JSON")
    explain = command(
        "explain", "show one row's answer and reasons, and follow it through both passes"
    )
    explain.add_argument("model", nargs="?", metavar="MODEL", help="default: a 2-2-2 example")
    explain.add_argument("file", nargs="?", metavar="FILE")
    explain.add_argument(
        "--row", type=int, default=1, metavar="N", help="counted from 1, below the header"
    )
    explain.add_argument(
        "--rate", type=float, help="of the one update (default: 0.01; example: 0.5)"
    )
    for each in (predict, evaluate, explain, export):
        _add_section(each, ThresholdSettings)
    for each in (train, predict, evaluate, explain):
        _add_section(each, FileSettings)
        _add_section(each, CellSettings)

    demo = command("demo", "run a classic demonstration")
    demo.add_argument("name", choices=["binary", "three-class", "fit"])
    demo.add_argument("--as-published", action="store_true", help="three-class: the article's rule")
    demo.add_argument("--seed", type=int, default=0)
    for each in (explain, demo):
        each.add_argument("--page", metavar="PAGE.html", help="write one sample's steps as a page")
    return parser


def _add_training(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", nargs="?", metavar="FILE", help=f"{FILE_HELP} (default: generated data)")
    add("--target", action=_Once, metavar="COLUMN", help="what to predict (no header: the last)")
    add("--test", action=_Once, metavar="FILE", help="score on it, and train on all of the first")
    add("--out", metavar="MODEL", help="default: the file's name, ending in .safetensors")
    add("--report", metavar="PAGE.html", help="write a page about the run")
    for section in (RunSettings, ColumnSettings, ClassSettings, NetworkSettings):
        _add_section(parser, section)
