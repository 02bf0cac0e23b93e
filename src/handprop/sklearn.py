"""The default table model behind scikit-learn's interface. Install `handprop[sklearn]`."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from handprop.core.batch import checked_weights
from handprop.core.network import Network
from handprop.model_file import StrPath
from handprop.storage import load, save
from handprop.tables.dataset import Roles, gather
from handprop.tables.frames import Frame
from handprop.tables.learning import learn
from handprop.tables.model import TableModel
from handprop.tables.problem import pose
from handprop.tables.recipe import Settings
from handprop.tables.spelling import label_key
from handprop.tables.table import Conventions, some
from handprop.tables.target import Answers
from handprop.training.result import FitResult
from handprop.views.page import expect_page_writable
from handprop.views.table_run import TableRun

SETTINGS = [field.name for field in fields(Settings) if field.name != "seed"]


class _Estimator(BaseEstimator):
    """Each parameter is the option of `handprop train` with that name. None suits the table."""

    model_: TableModel

    def __init__(
        self,
        *,
        layers: Sequence[int] | None = None,
        activation: str | None = None,
        loss: str | None = None,
        optimizer: str | None = None,
        rate: float | None = None,
        momentum: float | None = None,
        schedule: str | None = None,
        batch_size: int | None = None,
        epochs: int | None = None,
        dropout: float | None = None,
        weight_decay: float | None = None,
        label_smoothing: float | None = None,
        members: int | None = None,
        bins: int | None = None,
        scaling: str | None = None,
        validation_fraction: float | None = None,
        types: Mapping[str | int, str] | None = None,
        group: str | None = None,
        time: str | None = None,
        decimal: str | None = None,
        dates: str | None = None,
        random_state: Any = 0,
    ) -> None:
        _store(self, locals())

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

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """A fitted estimator, from `save` or from `handprop train`."""
        model, task = load(path), "classify" if issubclass(cls, ClassifierMixin) else "regress"
        if not isinstance(model, TableModel) or model.target.task != task:
            raise ValueError(f"{path} does not hold a table model that can {task}")
        settings = {name: model.settings[name] for name in SETTINGS}
        estimator = cls(**settings, random_state=model.settings["seed"])
        estimator.model_, estimator.n_features_in_ = model, len(model.encodings)
        if model.has_header:
            estimator.feature_names_in_ = np.array([e.name for e in model.encodings], object)
        if task == "classify":
            estimator.classes_, target = np.array(model.target.classes), model.target
            if target.positive is not None:  # as a parameter, it is for classes_[1]
                estimator.threshold = target.threshold if target.positive else 1 - target.threshold
        return estimator

    def _table(self, X: Any, is_fit: bool = False) -> Frame:
        if not hasattr(X, "columns"):
            dtype = object if isinstance(X, list | tuple) else None  # so that numbers stay numbers
            X = check_array(X, dtype=dtype, ensure_all_finite=False, estimator=self)
        elif 0 in X.shape:
            raise ValueError(f"the table needs rows and columns, but has shape {X.shape}")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r}")
        usual = None if is_fit else self.model_.decimal
        table = Frame(X, Conventions(self.decimal, usual, dates=self.dates))
        if is_fit or not (table.has_header and self.model_.has_header):  # else names are matched
            validate_data(self, X, reset=is_fit, skip_check_array=True)
        return table

    def _fit(
        self,
        X: Any,
        answers: Answers,
        weights: Any,
        report: StrPath | None,
    ) -> TableModel:
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        wishes = Settings(**{name: getattr(self, name) for name in SETTINGS}, seed=seed)
        table = self._table(X, is_fit=True)
        check_consistent_length(range(table.rows), answers.values)
        if weights is not None:
            weights = checked_weights(np.asarray(weights), table.rows, np.dtype(np.float32))
        types = {
            name if isinstance(name, str) else table.names[name]: kind
            for name, kind in (self.types or {}).items()
        }
        roles = Roles(types, self.group, self.time)
        data = gather(table, answers, roles, lambda _: None, weights=weights)
        problem = pose(data, data.rows, wishes, getattr(self, "class_weight", None))
        if len(known := problem.schema.target.classes) == 2 or getattr(self, "threshold", None):
            problem = problem.with_threshold(self.threshold, known[-1])
        expected = {"constant", "empty", "as asked", ""}
        if lost := [
            f"{e.name}: {e.reason}"
            for e in problem.schema.encodings
            if e.reason not in expected and e.name not in (self.group, self.time)
        ]:
            message = f"left out {some(lost)}. To use or to ignore a column, name it in types="
            warnings.warn(message, UserWarning, stacklevel=3)
        if report is None:
            return learn(problem)
        expect_page_writable(report)
        journal: list[FitResult] = []
        run = TableRun(learn(problem, journal=journal), problem, None)
        run.write_report(report, journal, lambda row: table.place(data.rows[row]))
        return run.model

    def _outputs(self, X: Any) -> np.ndarray:
        if not self.__sklearn_is_fitted__():  # scikit-learn's checks take longer than one row does
            check_is_fitted(self)
        model = self.model_
        plain = None if model.has_header else model.compact_numbers(X)
        return model.outputs(model.compact(self._table(X)).matrix if plain is None else plain)


def _store(estimator: BaseEstimator, arguments: dict[str, Any]) -> None:
    vars(estimator).update({name: arguments[name] for name in estimator._get_param_names()})


def _target(y: Any) -> tuple[str, np.ndarray]:
    if y is None:
        raise ValueError("this estimator requires y to be passed, but the target y is None")
    name = getattr(y, "name", None)
    return name if isinstance(name, str) and name else "target", column_or_1d(y, warn=True)


class HandpropRegressor(RegressorMixin, _Estimator):
    """An ensemble of dense networks for a table of numbers, text, dates and missing cells."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, report: StrPath | None = None) -> Self:
        name, y = _target(y)
        values = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
        self.model_ = self._fit(X, Answers(name, values, [], []), sample_weight, report)
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self._outputs(X)


class HandpropClassifier(ClassifierMixin, _Estimator):
    """An ensemble of dense networks for a table of numbers, text, dates and missing cells.

    With two classes, the answer is `classes_[1]` from probability `threshold` up.
    """

    def __init__(
        self,
        *,
        layers: Sequence[int] | None = None,
        activation: str | None = None,
        loss: str | None = None,
        optimizer: str | None = None,
        rate: float | None = None,
        momentum: float | None = None,
        schedule: str | None = None,
        batch_size: int | None = None,
        epochs: int | None = None,
        dropout: float | None = None,
        weight_decay: float | None = None,
        label_smoothing: float | None = None,
        members: int | None = None,
        bins: int | None = None,
        scaling: str | None = None,
        validation_fraction: float | None = None,
        types: Mapping[str | int, str] | None = None,
        group: str | None = None,
        time: str | None = None,
        decimal: str | None = None,
        dates: str | None = None,
        random_state: Any = 0,
        class_weight: str | Mapping[Any, float] | None = None,
        threshold: float | None = None,
    ) -> None:
        _store(self, locals())  # scikit-learn reads the parameters from this signature

    def fit(self, X: Any, y: Any, sample_weight: Any = None, report: StrPath | None = None) -> Self:
        name, y = _target(y)
        if y.dtype.kind == "O" and not all(isinstance(label, str) for label in y):
            raise ValueError("Unknown label type: y holds a missing value, or more than text")
        y = check_array(y, dtype=None, ensure_2d=False, input_name="y")
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        labels = classes.tolist()
        keys = [label_key(str(label)) or "" for label in labels]
        if len(set(keys) - {""}) < len(keys):  # as in a file with --exact-labels
            keys = list(map(str, labels))
        model = self._fit(
            X, Answers(name, codes.astype(float), labels, keys), sample_weight, report
        )
        self.model_, self.classes_ = model, classes
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        outputs = self._outputs(X)
        if outputs.shape[1] == len(self.classes_):
            return outputs
        position = {label: i for i, label in enumerate(self.classes_.tolist())}
        every = np.zeros((len(outputs), len(position)))  # a class of weight 0 is never the answer
        every[:, [position[label] for label in self.model_.target.classes]] = outputs
        return every

    def predict(self, X: Any) -> np.ndarray:
        outputs, target = self._outputs(X), self.model_.target
        return np.array(target.classes, self.classes_.dtype)[target.decide(outputs)]
