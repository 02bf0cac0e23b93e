"""The two things that a model can be asked for: a class, or a quantity."""

from handprop.tables.tasks.classification import Classification
from handprop.tables.tasks.regression import Regression

type Target = Classification | Regression
TASKS: dict[str, type[Target]] = {"classify": Classification, "regress": Regression}
