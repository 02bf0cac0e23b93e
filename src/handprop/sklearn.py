"""The default table model behind scikit-learn's interface. Install `handprop[sklearn]`."""

import copy
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

from handprop.core.network import Network
from handprop.exporting.export import export
from handprop.saving import load, save
from handprop.storage.container import StrPath
from handprop.tables.act.reasons import Reasons
from handprop.tables.act.thresholds import threshold_options
from handprop.tables.learn.trainer import Watcher
from handprop.tables.model import TableModel
from handprop.tables.notes import Note, raise_warnings
from handprop.tables.pipeline import train
from handprop.tables.read.frames import from_memory
from handprop.tables.read.table import Table
from handprop.tables.settings import (
    CellSettings,
    ClassSettings,
    ColumnSettings,
    NetworkSettings,
    ThresholdSettings,
)
from handprop.tables.tasks import Classification
from handprop.tables.tasks.answers import Answers
from handprop.views.page import expect_page_writable
from handprop.views.table_report import write_table_report


class _Watcher(Watcher):
    def __init__(self, has_report: bool) -> None:
        self.records_gradients = self.wants_scores = has_report

    def finished(self, notes: list[Note]) -> None:
        raise_warnings(notes, depth=4)


@dataclass(kw_only=True, eq=False, repr=False)
class _Estimator(CellSettings, ColumnSettings, NetworkSettings, BaseEstimator):
    """Each parameter is the option of `handprop train` with that name. None suits the table."""

    random_state: Any = 0

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    @property
    def networks_(self) -> list[Network]:
        """The members, as ordinary networks. They take the rows of `model_.encode(X)`."""
        check_is_fitted(self)
        return self.model_.members

    def save(self, path: StrPath) -> None:
        """Write a model file that `handprop predict` and `handprop evaluate` can use."""
        check_is_fitted(self)
        save(path, self.model_)

    def export(self, path: StrPath, *, coverage: float | None = None) -> dict[str, dict[str, str]]:
        """Write an ONNX file, as `handprop.export` does."""
        check_is_fitted(self)
        return export(path, self.model_, coverage=coverage)

    def reasons(self, X: Any, *, for_class: Any = None) -> Reasons:
        """How much each column moved each row's answer, as `TableModel.reasons` gives it."""
        check_is_fitted(self)
        return self.model_.reasons_in(self._later_table(X), for_class, self._options, depth=3)

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """A fitted estimator, from `save` or from `handprop train`."""
        model, task = load(path), "classify" if issubclass(cls, ClassifierMixin) else "regress"
        if not isinstance(model, TableModel) or model.target.task != task:
            raise ValueError(f"{path} does not hold a table model that can {task}")
        saved = {name: model.settings[name] for name in model.given if name != "seed"}
        estimator = cls(**saved, missing=model.missing or None, random_state=model.settings["seed"])
        estimator._adopt(model)
        if isinstance(target := model.target, Classification):
            estimator.classes_ = np.array(target.classes)
            if target.positive is not None:
                positive = target.classes[target.positive]
                estimator.set_params(threshold=target.threshold, positive=positive)
        return estimator

    def _adopt(self, model: TableModel) -> None:
        self.model_: TableModel = model
        self.n_features_in_ = len(model.encodings)
        self.__dict__.pop("feature_names_in_", None)
        if model.has_header:
            self.feature_names_in_ = np.array([e.name for e in model.encodings], object)

    def _table(self, X: Any, has_index: bool) -> Table:
        is_records = isinstance(X, list) and len(X) > 0 and isinstance(X[0], dict)
        is_frame = hasattr(X, "columns") or type(X) is dict or is_records
        if not is_frame:  # scikit-learn's own messages for what is no table
            dtype = object if isinstance(X, list | tuple) else None  # so that numbers stay numbers
            X = check_array(X, dtype=dtype, ensure_all_finite=False, estimator=self)
        table = from_memory(X, has_index)
        if table.rows == 0:
            raise ValueError("the table needs rows, but has none")
        return table

    def _fit(self, X: Any, y: Any, weights: Any, report: StrPath | None, **more: Any) -> None:
        options = self.get_params(deep=False) | more
        seed = options.pop("random_state")
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        if report is not None:
            expect_page_writable(report)
        watcher = _Watcher(has_report=report is not None)
        options |= {"seed": seed, "test_fraction": 0}
        table = self._table(X, has_index=False)  # in scikit-learn, an index is no feature
        trained = train(table, y, sample_weight=weights, watcher=watcher, **options)
        self._adopt(trained.model)
        self.notes_, self.out_of_fold_ = trained.notes, trained.out_of_fold
        if report is not None:
            write_table_report(report, trained)

    def _matrix(self, X: Any) -> np.ndarray:
        if not self.__sklearn_is_fitted__():  # scikit-learn's checks take longer than one row does
            check_is_fitted(self)
        model = self.model_
        if (matrix := model.compact_numbers(X)) is not None:
            return matrix
        return model.read(self._later_table(X), self._options, depth=3)

    @property
    def _options(self) -> dict[str, Any]:
        return {"decimal": self.decimal, "dates": self.dates}

    def _later_table(self, X: Any) -> Table:
        model = self.model_
        table = self._table(X, has_index=model.has_header)
        if not (table.has_header and model.has_header) and len(table.names) != self.n_features_in_:
            raise ValueError(
                f"X has {len(table.names)} features, but {type(self).__name__} is expecting"
                f" {self.n_features_in_} features as input."
            )
        return table


def _target(y: Any) -> tuple[str, np.ndarray]:
    if y is None:
        raise ValueError("this estimator requires y to be passed, but the target y is None")
    name = getattr(y, "name", None)
    return name if isinstance(name, str) and name else "target", column_or_1d(y, warn=True)


@dataclass(kw_only=True, eq=False, repr=False)
class HandpropRegressor(RegressorMixin, _Estimator):
    """An ensemble of dense networks for a table of numbers, text, dates and missing cells."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, report: StrPath | None = None) -> Self:
        """Learn from every row. `notes_` then holds what `handprop train` would have said."""
        name, y = _target(y)
        if y.dtype.kind == "f":
            check_array(y, ensure_2d=False, input_name="y")
        self._fit(X, {name: y}, sample_weight, report, task="regress")
        return self

    def predict(self, X: Any) -> np.ndarray:
        matrix = self._matrix(X)
        return self.model_.outputs(matrix)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """[rows, 2]: a lower and an upper bound, which hold that share of the true values."""
        matrix = self._matrix(X)
        return self.model_.bounds(matrix, self.model_.outputs(matrix), coverage)


@dataclass(kw_only=True, eq=False, repr=False)
class HandpropClassifier(ClassifierMixin, ClassSettings, _Estimator):
    """An ensemble of dense networks for a table of numbers, text, dates and missing cells.

    With two classes, the answer is `positive` from probability `threshold` up. A `recall`, or a
    `miss_cost` and a `false_alarm_cost`, choose that from out-of-fold answers. As elsewhere in
    scikit-learn, the positive class is `classes_[1]` unless another is named.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, report: StrPath | None = None) -> Self:
        """Learn from every row. `notes_` then holds what `handprop train` would have said."""
        name, y = _target(y)
        if y.dtype.kind == "O" and not all(isinstance(label, str) for label in y):
            raise ValueError("Unknown label type: y holds a missing value, or more than text")
        y = check_array(y, dtype=None, ensure_2d=False, input_name="y")
        check_classification_targets(y)
        answers = Answers.of_classes(name, y)
        positive = self.positive
        if positive is None and len(answers.classes) == 2:
            positive = answers.classes[1]
        self._fit(X, answers, sample_weight, report, positive=positive)
        self.classes_ = np.array(answers.classes, y.dtype)
        return self

    @property
    def threshold_(self) -> float:
        """The one in use, whether it was given or chosen."""
        check_is_fitted(self)
        return self.model_.target.threshold  # type: ignore[union-attr]

    def with_threshold(self, threshold: float | None = None, **aim: float | None) -> Self:
        """A fitted copy with another `threshold`, `recall`, `miss_cost` or `false_alarm_cost`."""
        check_is_fitted(self)
        other = copy.copy(self)
        other.model_ = self.model_.with_threshold(threshold, **aim)
        settings = ThresholdSettings(threshold=threshold, **aim)
        if threshold_options(settings):
            other.set_params(**asdict(settings))
        return other

    def predict_proba(self, X: Any) -> np.ndarray:
        matrix = self._matrix(X)
        outputs = self.model_.outputs(matrix)
        if outputs.shape[1] == len(self.classes_):
            return outputs
        position = {label: i for i, label in enumerate(self.classes_.tolist())}
        every = np.zeros((len(outputs), len(position)))  # a class of weight 0 is never the answer
        every[:, [position[label] for label in self.model_.target.classes]] = outputs
        return every

    def predict(self, X: Any) -> np.ndarray:
        matrix = self._matrix(X)
        return self.model_.answers(matrix).astype(self.classes_.dtype)
