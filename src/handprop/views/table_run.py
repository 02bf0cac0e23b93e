"""A finished table model with its rows: their scores, and the report on them."""

from collections.abc import Callable

import numpy as np

from handprop.model_file import StrPath
from handprop.research.insights import Scored
from handprop.tables.model import TableModel
from handprop.tables.problem import Problem
from handprop.tables.scores import Exam, score
from handprop.training.result import FitResult
from handprop.views.subjects import table_subject


class TableRun:
    def __init__(self, model: TableModel, problem: Problem, exam: Exam | None) -> None:
        self.model, target = model, model.target
        self._training = self._scored(problem.matrix, problem.truth)
        self._test = None if exam is None else self._scored(exam.matrix, exam.truth)
        units = problem.units.ids if exam is None else None
        self.scores = {"training": score(target, self._training.outputs, problem.truth, units)}
        if exam and self._test:
            self.scores["test"] = score(target, self._test.outputs, exam.truth, exam.units)

    def _scored(self, matrix: np.ndarray, truth: np.ndarray) -> Scored:
        outputs, target = self.model.outputs(matrix), self.model.target
        return Scored(matrix, truth, outputs, target.decide(outputs) if target.classes else outputs)

    def write_report(
        self, path: StrPath, journal: list[FitResult], place: Callable[[int], str]
    ) -> None:
        from handprop.views.run_report import write_report  # matplotlib is slow to import

        subject = table_subject(self.model, journal, self._training, self._test, place)
        write_report(path, subject, self.scores)
