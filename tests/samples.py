"""A small generated table, and ways to write it."""

import csv
import datetime
import io
import warnings

import numpy as np
import xlsxwriter

from handprop import tables

NAMES = ["size", "año", "town", "joined", "bought"]
QUICK = ["--layers", "8", "--epochs", "150", "--members", "1", "--bins", "0"]


def shop(count=120, seed=0):
    """People buy if their size is large, and the bar is lower in Gävle."""
    random, rows = np.random.default_rng(seed), []
    for i in range(count):
        size, town = round(random.normal(10, 3), 2), random.choice(["Gävle", "Oslo, NO", "Bern"])
        joined = datetime.date(2020, 1, 1) + datetime.timedelta(int(random.integers(900)))
        year = "" if i % 11 == 5 else int(random.integers(1990, 2020))
        rows.append(
            [size, year, str(town), joined, "yes" if size + 3 * (town == "Gävle") > 11 else "no"]
        )
    return rows


def as_csv(rows, names=NAMES, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(
        [names, *rows] if names else rows
    )
    return text.getvalue()


def as_workbook(sheets):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:
        forms = {datetime.timedelta: "[h]:mm:ss", datetime.time: "hh:mm:ss"}
        forms |= {datetime.date: "yyyy-mm-dd", datetime.datetime: "yyyy-mm-dd hh:mm:ss"}
        styles = {kind: book.add_format({"num_format": form}) for kind, form in forms.items()}
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for i, row in enumerate(rows):
                for j, cell in enumerate(row):
                    sheet.write(i, j, cell, styles.get(type(cell)))
    return content.getvalue()


def fit(table, target="y", **options):
    """A small model from the pipeline. Its warnings are left in the result's notes."""
    small = {"layers": [16], "members": 1, "epochs": 60, "dropout": 0}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", tables.TableWarning)
        return tables.train(table, target, **small | options)


def said(trained):
    return "\n".join(note.text for note in trained.notes)


def r2(answers, truth):
    return 1 - np.mean((answers - truth) ** 2) / np.var(truth)


def write(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def training_positions(trained):
    return trained.workings.origins[0].positions[: trained.scores["training"]["rows"]]
