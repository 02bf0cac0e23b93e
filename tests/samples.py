"""A small generated table, and ways to write it."""

import csv
import datetime
import io

import numpy as np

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


def write(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path
