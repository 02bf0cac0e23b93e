"""Train the default model: try every candidate, go on with the promising ones, and mix them."""

from collections.abc import Callable
from dataclasses import asdict, fields
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from handprop.tables.act.ranges import Answered
from handprop.tables.encode.schema import Encoded, Schema
from handprop.tables.learn.candidates import Candidate
from handprop.tables.learn.checkpoint import Checkpoints
from handprop.tables.learn.examples import examples_of
from handprop.tables.learn.mixing import best_mix, survivors
from handprop.tables.learn.problem import Problem
from handprop.tables.learn.rounds import Member, Rounds
from handprop.tables.learn.validation import OutOfFold, Validated, Validation
from handprop.tables.model import TableModel
from handprop.training.members import stack


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during training, with the best model so far."""

    def __init__(self, learnt: Learnt) -> None:
        self.learnt, self.model = learnt, learnt.model


class Learnt(NamedTuple):
    model: TableModel
    training: Encoded
    members: list[Member]  # the distinct networks in the model, as they were trained
    out_of_fold: OutOfFold | None = None
    answered: Answered | None = None  # for a regression's ranges
    validation_error: float | None = None  # squared, as a share of that of a constant answer


def learn(
    problem: Problem,
    progress: Callable[[float], Any] = lambda share: None,
    checkpoints: Checkpoints | None = None,
    records_gradients: bool = False,
) -> Learnt:
    examples, effort = examples_of(problem), problem.effort
    candidates, folds, planned = problem.candidates, range(problem.folds), problem.most_networks
    if examples.held is None:  # nothing could tell the candidates apart
        candidates, folds = candidates[:1], range(problem.recipe.members)
        planned = len(folds)

    def show(networks: float) -> None:
        progress(networks / planned)

    rounds = Rounds(problem, examples, show, checkpoints, records_gradients)
    validation = Validation(problem, examples)
    try:
        if len(candidates) > effort.survivors and len(folds) > effort.first_folds:
            rounds.train(candidates, folds[: effort.first_folds])
            candidates = _promising(rounds.members(), validation, effort.survivors)
            folds = folds[effort.first_folds :]
        rounds.train(candidates, folds)
    except KeyboardInterrupt:
        if not (members := rounds.members()):
            raise
        raise Interrupted(_mixed(problem, members, validation)) from None
    return _mixed(problem, rounds.members(), validation)


def _teams(members: list[Member]) -> list[list[Member]]:
    """The members of each candidate that has been trained on the most folds."""
    teams: dict[str, list[Member]] = {}
    for member in members:
        teams.setdefault(member.candidate.name, []).append(member)
    most = max(map(len, teams.values()))
    return [team for team in teams.values() if len(team) == most]


def _promising(members: list[Member], validation: Validation, most: int) -> list[Candidate]:
    teams = _teams(members)
    folds = len(teams[0])
    marks = [validation.marks(validation.validated(team).outputs, folds) for team in teams]
    kept = survivors(marks, partial(validation.errors, folds=folds), most)
    return [teams[i][0].candidate for i in kept]


def _mixed(problem: Problem, members: list[Member], validation: Validation) -> Learnt:
    teams = _teams(members)
    folds = len(teams[0])
    if not validation.has_folds:
        nets = [validation.unbiased(member) for member in members]
        return Learnt(_model(problem, members, nets, has_folds=False), problem.rows, members)

    validated: list[Validated] = [validation.validated(team) for team in teams]
    marks = [validation.marks(each.outputs, folds) for each in validated]
    places = problem.recipe.members if folds == problem.folds else folds
    counts = best_mix(marks, partial(validation.errors, folds=folds), places)
    # The places take the folds in turn, so that every row is learnt equally often.
    order = np.argsort(-counts, kind="stable")
    chosen = [(team, place % folds) for place, team in enumerate(np.repeat(order, counts[order]))]
    nets = [validated[team].networks[fold] for team, fold in chosen]
    model = _model(problem, [teams[team][fold] for team, fold in chosen], nets, has_folds=True)

    outputs: Any = sum(n / places * each.outputs for n, each in zip(counts, validated, strict=True))
    return Learnt(
        model,
        problem.rows,
        [teams[team][fold] for team, fold in dict.fromkeys(chosen)],
        validation.out_of_fold(outputs, folds),
        validation.answered(outputs, folds),
        validation.share_of_baseline(outputs, folds),
    )


def _model(problem: Problem, members: list[Member], nets: list[Any], has_folds: bool) -> TableModel:
    settings = asdict(members[0].candidate.recipe) | {"members": len(nets)}
    mix: dict[str, dict[str, Any]] = {}
    for candidate, *_ in members:
        own = asdict(candidate.recipe) | {"members": len(nets)}
        changes = {name: value for name, value in own.items() if value != settings[name]}
        mix.setdefault(candidate.name, {"name": candidate.name, "networks": 0, "changes": changes})
        mix[candidate.name]["networks"] += 1
    settings = {name: value for name, value in settings.items() if value is not None}
    if not has_folds:
        settings["validation_fraction"] = 0
    known = {field.name: getattr(problem.schema, field.name) for field in fields(Schema)}
    given, kinds = list(problem.given), list(mix.values())
    return TableModel(**known, networks=stack(nets), settings=settings, given=given, mix=kinds)
