"""Forecasts by the default table model, against boosted trees that get the day count and calendar.

    HANDPROP_DATA=folder python scripts/benchmarks/forecasts.py

Both learn the rows before a date, and answer the rows from it on. Each figure is the RMSE on those
later rows, as a mean over three seeds. So is the share of them that the 90% ranges hold.
"""

import os
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from timing import print_head, print_row

from handprop.sklearn import HandpropRegressor


class Case(NamedTuple):
    file: str
    date: str
    target: str
    first: str  # the first date that is learnt
    later: str  # the first that is forecast
    end: str = "2100"


CASES = [
    Case("house_prices_by_month", "date", "median", "2000", "2013"),
    Case("house_prices_by_month", "date", "median", "2000", "2009", "2012"),
    Case("employment_by_month", "Month", "Employed", "2017", "2019"),
    Case("employment_by_month", "Month", "Employed", "2010", "2018"),
    Case("seoul_bike", "Date", "Rented Bike Count", "2017", "2018-09-19"),
    Case("seoul_bike", "Date", "Rented Bike Count", "2017", "2018-07-01"),
]


def read(case: Case) -> pd.DataFrame:
    frame = pd.read_csv(Path(os.environ["HANDPROP_DATA"]) / f"{case.file}.csv")
    frame[case.date] = pd.to_datetime(frame[case.date], dayfirst=case.file == "seoul_bike")
    return frame


def for_trees(frame: pd.DataFrame, date: str) -> pd.DataFrame:
    dates = frame[date].dt
    calendar = {"month": dates.month, "weekday": dates.day_of_week, "day": dates.day}
    frame = frame.assign(**{date: (frame[date] - frame[date].min()).dt.days}, **calendar)
    return frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))


def errors(frame: pd.DataFrame, case: Case, seed: int) -> list[float]:
    """Of handprop and of the trees, and then the coverage."""
    frame = frame[frame[case.date].between(case.first, case.end, "left")]
    y, is_later = frame.pop(case.target), frame[case.date] >= case.later
    rivals = [
        (HandpropRegressor(random_state=seed), frame),
        (HistGradientBoostingRegressor(random_state=seed), for_trees(frame, case.date)),
    ]
    answers = [model.fit(X[~is_later], y[~is_later]).predict(X[is_later]) for model, X in rivals]
    low, high = rivals[0][0].predict_interval(frame[is_later]).T
    covered = np.mean((low <= y[is_later]) & (y[is_later] <= high))
    return [*(np.sqrt(np.mean((each - y[is_later]) ** 2)) for each in answers), covered]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_head("Table", "Learnt from", "Forecast from", "handprop", "Trees", "Ratio", "Covered")
    for case in CASES:
        ours, trees, covered = np.mean(
            [errors(read(case), case, seed) for seed in range(3)], axis=0
        )
        figures = f"{ours:,.0f}", f"{trees:,.0f}", f"{ours / trees:.2f}", f"{covered:.0%}"
        print_row(case.file, case.first, case.later, *figures)
