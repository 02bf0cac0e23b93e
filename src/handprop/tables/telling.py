"""The notes that tell the user what the pipeline has decided."""

from handprop.tables.decide.dataset import Dataset
from handprop.tables.decide.series import yearly_panel
from handprop.tables.encode.choosing import GUESSES
from handprop.tables.encode.schema import Encoded, Schema
from handprop.tables.learn.problem import Approach
from handprop.tables.notes import Notes, counted, listed
from handprop.tables.settings import Settings


def note_split(data: Dataset, settings: Settings, notes: Notes) -> None:
    if data.timeline and data.is_split_by_time:
        why = "" if settings.time else " The rows are in date order; --time none splits at random."
        notes.say(f"Holding out the latest rows by {data.timeline.time!r}.{why}")
        return
    if data.copies:
        notes.say(
            f"Keeping {counted(data.copies, 'duplicate row')} with the original in the split."
        )
    if data.group:
        why = "" if settings.group else " It looks like a repeating id; --group none splits by row."
        notes.say(f"Keeping rows with the same {data.group!r} on one side, to score new ones.{why}")
    dates = [column.name for column in data.features if column.kind == "date"]
    if dates and settings.time is None:
        notes.say(
            f"The dates in {dates[0]!r} are not in order, so the test rows are from all times. To"
            f" score a forecast of later dates, give --time {dates[0]!r}."
        )
    elif settings.time is None and (years := yearly_panel(data.features)):
        notes.say(
            f"The same series recur in each {years!r}, and the test rows are from all of them. To"
            f" score a forecast of later ones, give --time {years!r}."
        )


def note_guesses(schema: Schema, notes: Notes) -> None:
    if guesses := [f"{e.name!r} ({e.reason})" for e in schema.encodings if e.reason in GUESSES]:
        notes.warn(
            f"Left out {listed(guesses)}. To use or to ignore a column, name it in types= or with"
            " --type."
        )


def note_approach(approach: Approach, data: Dataset, notes: Notes) -> None:
    if approach.trend_share < 1 and data.timeline:
        which = "Half of the networks see" if approach.trend_share else "No network sees"
        notes.say(
            f"{which} the trend in {data.timeline.time!r}, since that did best on the latest"
            " training rows."
        )
    if approach.continues_trend:
        notes.say("The answers continue a straight trend, which held on the latest training rows.")
    if approach.scales_series and data.timeline:
        keys = " and ".join(map(repr, data.timeline.keys))
        notes.say(f"Each series of {keys} is learnt relative to its own recent level.")


def note_shared_rows(training: Encoded, test: Encoded, notes: Notes) -> None:
    trained = {hash(row.tobytes()) for row in training.matrix}
    if shared := sum(hash(row.tobytes()) in trained for row in test.matrix):
        notes.say(
            f"The training rows also hold {counted(shared, 'test row')}. That flatters a score."
        )
