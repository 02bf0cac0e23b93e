"""Each network's starting weights and optimizer, made with NumPy, which compiles nothing."""

import math
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from handprop.core.activations import ACTIVATIONS
from handprop.core.layers import Dense, Embedding
from handprop.core.network import Network
from handprop.interface.networks import starting_scale
from handprop.tables.decide.splitting import SEEN_COLUMNS, STARTING_WEIGHTS, random_stream
from handprop.tables.encode.encoding import VECTOR_WIDTH
from handprop.tables.encode.schema import Schema
from handprop.tables.encode.text import NO_ID
from handprop.tables.learn.candidates import Candidate
from handprop.tables.learn.optimizer import TableOptimizer
from handprop.tables.learn.problem import Problem
from handprop.tables.learn.second_order import is_second_order, optimizer_named
from handprop.training.optimizers import Optimizer, adam, sgd
from handprop.training.schedules import cosine_schedule


def training_width(problem: Problem) -> int:
    """Training adds idle inputs, so that like tables, such as the folds of one, share a program."""
    width = problem.schema.expansion.width
    if problem.schema.embedded or is_second_order(problem.given):  # where each input is costly
        return width
    return -(-width // 16) * 16


def without_idle_inputs(net: Network, schema: Schema) -> Network:
    if schema.embedded:
        return net
    first, *rest = net.layers
    return Network((replace(first, weight=first.weight[:, : schema.expansion.width]), *rest))


def start(
    problem: Problem, candidate: Candidate, fold: int, steps: int
) -> tuple[Network, Optimizer]:
    schema, recipe = problem.schema, candidate.recipe
    output, biases = schema.target.last_layer(recipe.loss, recipe.label_smoothing)
    sizes = [len(schema.dense_inputs), *recipe.layers, len(biases)]
    activation = ACTIVATIONS[recipe.activation]
    random = random_stream(recipe.seed, STARTING_WEIGHTS, *candidate_key(problem, candidate, fold))
    layers = []
    for m, n in pairwise(sizes[:-1]):
        weight = starting_scale(m, n, activation) * random.standard_normal((n, m), np.float32)
        layers.append(_dense(weight, np.zeros(n), recipe.activation))
    layers.append(_dense(np.zeros((sizes[-1], sizes[-2])), biases, output))

    gains = _gains(problem, candidate, fold, units=sizes[1])
    # Many inputs start small, so that little noise is left for the lasso to remove.
    share = min(1, max(0.3, 3 / math.sqrt(sizes[0])))
    weight = share * gains * np.asarray(layers[0].weight)
    bias = np.asarray(layers[0].bias)
    # An id starts at zero, so one that this network only validates on is answered as a new one.
    weight[:, [encoding.is_id for encoding, _ in schema.dense_inputs]] = 0
    # So does a vector, and it can only learn through weights that do not.
    vectors = np.s_[:, schema.plain_inputs :]
    noise = random.standard_normal(gains[vectors].shape) / math.sqrt(VECTOR_WIDTH)
    weight[vectors] = noise * gains[vectors]
    if recipe.layers and not weight[:, : schema.plain_inputs].any():  # the units must still differ
        bias = random.standard_normal(len(bias), np.float32) / 2
    idle = (0, 0), (0, training_width(problem) - schema.expansion.width)
    layers[0] = _dense(np.pad(weight, idle), bias, layers[0].activation.name)

    net = Network((*_embeddings(schema), *layers))
    if is_second_order(problem.given):
        return net, optimizer_named(recipe.optimizer)
    return net, _optimizer(candidate, np.pad(gains, idle), steps, problem)


def candidate_key(problem: Problem, candidate: Candidate, fold: int) -> tuple[int, int]:
    """What tells one network's random numbers from another's."""
    return problem.candidates.index(candidate), fold


def _dense(weight: Any, bias: Any, activation: str) -> Dense:
    weight, bias = np.asarray(weight, np.float32), np.asarray(bias, np.float32)
    return Dense(weight, bias, activation=ACTIVATIONS[activation])


def _embeddings(schema: Schema) -> list[Embedding]:
    """A table of zeros for each column. The ids end the input, and the last are looked up first."""
    layers = []
    inputs = stop = schema.expansion.width
    for encoding in reversed(schema.embedded):
        table: Any = np.zeros((encoding.table_rows, VECTOR_WIDTH), np.float32)
        positions = tuple(range(stop - encoding.lookups, stop))
        layers.append(Embedding(table, inputs, positions, average=True, padding=NO_ID))
        inputs, stop = layers[-1].sizes[1], positions[0]
    return layers


def _gains(problem: Problem, candidate: Candidate, fold: int, units: int) -> np.ndarray:
    """[units, inputs]. A weight with a gain of 0 stays 0, so the trained network needs no mask."""
    schema = problem.schema
    gains = np.ones((units, len(schema.dense_inputs)), np.float32)
    gains[:, np.flatnonzero(schema.expansion.is_bin)] = candidate.bin_gain
    if not problem.sees_trend(fold):
        gains[:, np.flatnonzero(problem.trend)] = 0
    if candidate.column_share < 1:
        key, columns = candidate_key(problem, candidate, fold), len(schema.used)
        random = random_stream(candidate.recipe.seed, SEEN_COLUMNS, *key)
        is_seen = random.random((units, columns)) < candidate.column_share
        turns = np.arange(max(units, columns))  # so that no unit and no column is left with none
        is_seen[turns % units, turns % columns] = True
        places = {encoding.name: i for i, encoding in enumerate(schema.used)}
        gains *= is_seen[:, [places[encoding.name] for encoding, _ in schema.dense_inputs]]
    return gains


def _optimizer(
    candidate: Candidate, gains: np.ndarray, steps: int, problem: Problem
) -> TableOptimizer:
    recipe, schema, rows = candidate.recipe, problem.schema, len(problem.weights)
    rate: Any = recipe.rate
    if recipe.schedule == "cosine":
        rate = cosine_schedule(recipe.rate, steps, steps // 20)
    is_sgd = recipe.optimizer == "sgd"
    # Adam's step is a gradient over its noise in one batch. Over all the rows, chance alone gives
    # a mean step of about √(batch/rows), so that is the unit in which the lasso asks for evidence.
    chance = min(0.3, math.sqrt(recipe.batch_size / rows))
    is_pruned = np.arange(gains.shape[1]) < schema.plain_inputs  # a vector starts with no effect
    is_pruned[np.flatnonzero(problem.trend)] = False  # a forecast rests on its last few bins
    lasso = np.float32(recipe.lasso * chance) * is_pruned
    # In the mean of n vectors, each must move √n times as fast to have the same effect.
    speeds = np.sqrt([encoding.lookups for encoding in schema.embedded[::-1]], dtype=np.float32)
    return TableOptimizer(
        inner=sgd(1.0, recipe.momentum) if is_sgd else adam(1.0, recipe.momentum, 0.99),
        rate=rate,
        weight_decay=np.float32(recipe.weight_decay),
        embedding_decay=np.float32(recipe.weight_decay + recipe.lasso),
        embedding_gains=candidate.embedding_gain * speeds,
        lasso=(1 - candidate.group_share) * lasso,
        group_lasso=candidate.group_share * lasso,
        gains=gains,
        is_muon=recipe.optimizer == "muon",
    )
