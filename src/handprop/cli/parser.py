"""The commands and their options. This file imports nothing slow."""

import argparse
import re
from functools import partial

import handprop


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
    except (ValueError, argparse.ArgumentTypeError):
        raise argparse.ArgumentTypeError(f"write balanced or CLASS=WEIGHT, not {text!r}") from None


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="handprop", description=handprop.__doc__)
    parser.add_argument("--version", action="version", version=f"handprop {handprop.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        sentence = f"{purpose[0].upper()}{purpose[1:]}."
        added = commands.add_parser(name, help=purpose, description=sentence)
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
        each.add_argument("file", metavar="FILE", help="CSV or Parquet; - for standard input")
        each.add_argument("--threshold", type=float, metavar="P", help="instead of the model's own")
    predict.add_argument(
        "--keep", action="append", default=[], metavar="COLUMN", help="copy it to the output"
    )
    for each in (train, evaluate):
        each.add_argument("--json", action="store_true", help="write the results as JSON")
    explain = command("explain", "follow one row through the forward and backward passes")
    explain.set_defaults(threshold=None)
    explain.add_argument("model", nargs="?", metavar="MODEL", help="default: a 2-2-2 example")
    explain.add_argument("file", nargs="?", metavar="FILE")
    explain.add_argument(
        "--row", type=int, default=1, metavar="N", help="counted from 1, below the header"
    )
    explain.add_argument(
        "--rate", type=float, help="of the one update (default: 0.01; example: 0.5)"
    )
    for each in (train, predict, evaluate, explain):
        _add_reading(each)

    demo = command("demo", "run a classic demonstration")
    demo.add_argument("name", choices=["binary", "three-class"])
    demo.add_argument("--as-published", action="store_true", help="three-class: the article's rule")
    demo.add_argument("--seed", type=int, default=0)
    for each in (explain, demo):
        each.add_argument("--page", metavar="PAGE.html", help="write one sample's steps as a page")
    return parser


def _add_reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("where a file is ambiguous").add_argument
    add("--header", action=argparse.BooleanOptionalAction, help="whether it has column names")
    add("--decimal", choices=["point", "comma"], help="the decimal mark")
    add(
        "--dates", choices=["day-first", "month-first", "year-first"], help="how to read 01/02/2024"
    )


def _add_training(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", nargs="?", metavar="FILE", help="CSV or Parquet (default: generated data)")
    add("--target", metavar="COLUMN", help="what to predict (with no header: the last column)")
    add("--task", choices=["classify", "regress"], help="default: judged from the target")
    add("--out", metavar="MODEL", help="default: the file's name, ending in .safetensors")
    add("--report", metavar="PAGE.html", help="write a page about the run")
    add("--seed", type=int, default=0)

    add = parser.add_argument_group("held-out rows").add_argument
    either = parser.add_mutually_exclusive_group().add_argument
    either("--test-fraction", type=float, default=0.2, metavar="SHARE", help="default: 0.2")
    either("--test", metavar="FILE", help="score on this file, and train on all of the first")
    add("--group", metavar="COLUMN", help="keep rows that share it on one side, or none")
    add("--time", metavar="COLUMN", help="hold out the latest rows by it, or none")

    add = parser.add_argument_group("columns and classes").add_argument
    repeated = partial(add, action="append", default=[])
    repeated(
        "--type", type=_assignment, metavar="COLUMN=TYPE", help="number, category, date or ignore"
    )
    repeated("--ignore", metavar="COLUMN", help="leave it out")
    add("--weight", metavar="COLUMN", help="how much each row counts")
    repeated("--class-weight", type=_class_weight, metavar="CLASS=WEIGHT", help="or balanced")
    add("--exact-labels", action="store_true", help="classes as written: a is not A, and NA is one")
    add("--threshold", type=float, metavar="P", help="answer positive from this probability up")
    add("--positive", metavar="CLASS", help="default: yes, true, 1, or else the rarer of two")

    add = parser.add_argument_group(
        "the model (each default suits the table, and is printed)"
    ).add_argument
    add("--layers", type=_layers, metavar="N,N", help="hidden layer sizes, or none")
    add("--activation", metavar="NAME", help="relu, gelu, silu, tanh, sigmoid, ...")
    add("--loss", choices=["squared_error", "cross_entropy", "binary_cross_entropy"])
    add("--optimizer", choices=["adamw", "adam", "sgd"])
    add("--rate", "--learning-rate", type=float, help="the peak learning rate")
    add("--momentum", type=float, help="SGD's momentum, or Adam's first beta")
    add("--schedule", choices=["cosine", "constant"])
    add("--batch-size", type=int, metavar="N")
    add("--epochs", type=int, metavar="N")
    add("--dropout", type=float, metavar="SHARE")
    add("--weight-decay", type=float, metavar="X")
    add("--label-smoothing", type=float, metavar="SHARE")
    add("--members", type=int, metavar="N", help="how many networks are averaged")
    add("--bins", type=int, metavar="N", help="of each number's encoding; 0 for none")
    add("--scaling", choices=["robust", "standard"])
    add("--validation-fraction", type=float, metavar="SHARE", help="0 keeps the last weights")
