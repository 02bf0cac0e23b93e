"""Say when a model is no better than its baseline, or overfits, and what the likely cause is."""

from handprop.tables.decide.dataset import Dataset
from handprop.tables.encode.choosing import GUESSES
from handprop.tables.encode.schema import Schema
from handprop.tables.notes import Note, some
from handprop.tables.score.scores import Scores, suggests_overfitting

NO_BETTER = "The model is no better than its baseline."


def is_no_better(scores: Scores) -> bool:
    return not (scores["beats_baseline"] and scores["beats_constant"])


def verdict(
    scores: dict[str, Scores],
    validation_error: float | None,
    data: Dataset,
    schema: Schema,
    known_cause: str,
) -> Note | None:
    """Judged on the test rows, or without any, on the networks' validation rows."""
    test = scores.get("test")
    is_overfit = test is not None and suggests_overfitting(scores["training"], test)
    if is_no_better(test) if test else (validation_error or 0) > 0.995:
        cause = known_cause or _likely_cause(scores, data, schema)
        if is_overfit and not (known_cause or data.is_split_by_time):
            cause += " The far higher training score suggests overfitting to noise."
        opening = NO_BETTER
        if test and test["beats_baseline"]:
            opening = f"The model is no better than a baseline of {schema.target.usual_answer}."
        return Note(f"{opening} {cause}", is_warning=True)
    if not is_overfit:
        return None
    if data.is_split_by_time:
        cause = "since later rows differ from earlier ones, or through overfitting."
    elif data.group:
        cause = f"since the test rows may have a new {data.group!r}, or through overfitting."
    else:
        cause = "which suggests overfitting. More rows, or a higher --dropout, may help."
    return Note(
        f"The training score is well above the test score, {cause}"
        " Expect the test score on new rows."
    )


def _likely_cause(scores: dict[str, Scores], data: Dataset, schema: Schema) -> str:
    name, test = repr(schema.target.name), scores.get("test")
    if test and test["beats_constant"]:
        return f"{name} stays near its last value, and the columns tell little more than that."
    if test and data.is_split_by_time and suggests_overfitting(scores["training"], test):
        return f"In the later rows, {name} differs from anything that the earlier ones could teach."
    if test and data.group and not data.is_split_by_time:
        return (
            f"The columns may say little about {name} for a new {data.group!r}. If you will ask"
            " only about known ones, score it with --group none."
        )
    if guessed := [e.name for e in schema.encodings if e.reason in GUESSES]:
        return f"The columns in use say little about {name}, and it may lie in {some(guessed)}."
    if len(data.answers.values) < 120:
        return f"There may be too few rows, or the columns say little about {name}."
    return f"The columns seem to say little about {name}."
