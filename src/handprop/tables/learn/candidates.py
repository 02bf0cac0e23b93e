"""The kinds of network that are tried on a table. Validation decides how many of each stay."""

from dataclasses import replace
from typing import Any, NamedTuple

from handprop.tables.encode.schema import Schema
from handprop.tables.learn.recipe import Given, Recipe
from handprop.tables.learn.second_order import is_second_order


class Candidate(NamedTuple):
    name: str
    recipe: Recipe
    bin_gain: float  # how fast the bins' weights move, beside those of the other inputs
    embedding_gain: float  # likewise for the vectors of ids and words
    column_share: float  # of the columns, that each unit of the first layer sees
    group_share: float  # of the lasso, that acts on whole inputs and not on single weights


class Variation(NamedTuple):
    """A departure from the default recipe."""

    name: str
    meaning: str
    lasso: float = 1.0  # times the default's
    weight_decay: float = 1.0  # likewise
    dropout: float = 0.0
    is_poisson: bool = False  # if the target is skewed
    bin_gain: float = 1.0
    embedding_gain: float = 1.0
    column_share: float = 1.0
    group_share: float = 0.0


# Each effort takes the first few.
VARIATIONS = [
    Variation("sparse", "keeps only the weights that the rows support", is_poisson=True),
    Variation(
        "soft",
        "leans on the numbers more than on their bins",
        lasso=1.4,
        bin_gain=0.25,
        embedding_gain=0.15,
    ),
    Variation("detailed", "is pruned less", lasso=0.3, weight_decay=0.3),
    Variation(
        "smooth", "ignores the bins", lasso=0.7, is_poisson=True, bin_gain=0, embedding_gain=0.4
    ),
    Variation("selective", "drops whole inputs", lasso=1.3, embedding_gain=0.4, group_share=0.85),
    Variation(
        "additive",
        "sees a column or two in each unit",
        lasso=0.3,
        dropout=0.1,
        is_poisson=True,
        column_share=0.05,
    ),
    Variation("dense", "is hardly pruned", lasso=0.05, dropout=0.1),
    Variation(
        "partial",
        "sees a quarter of the columns in each unit",
        lasso=0.3,
        is_poisson=True,
        embedding_gain=0.4,
        column_share=0.25,
    ),
]
# Ids or text that say nothing would be memorised before the other columns are learnt.
UNEMBEDDED = Variation("unembedded", "ignores the embedded ids and text", embedding_gain=0)
PLAIN = Variation("plain", "is not pruned")
MEANINGS = {variation.name: variation.meaning for variation in [*VARIATIONS, UNEMBEDDED, PLAIN]}


def candidates_for(recipe: Recipe, given: Given, schema: Schema, count: int) -> list[Candidate]:
    """Whatever the user has fixed holds for all of them, so that some may fall together."""
    if is_second_order(given):
        return [Candidate(PLAIN.name, recipe, 1.0, 1.0, 1.0, 0.0)]
    variations = VARIATIONS[:count]
    if 0 < len(schema.embedded) < len(schema.used):
        variations.append(UNEMBEDDED)
    has_free_bins = "bins" not in given and schema.expansion.is_bin.any()
    distinct: list[Candidate] = []
    for variation in variations:
        changes: dict[str, Any] = {
            "lasso": round(recipe.lasso * variation.lasso, 6),
            "weight_decay": round(recipe.weight_decay * variation.weight_decay, 6),
            "dropout": variation.dropout,
        }
        if variation.is_poisson and schema.target.last_layer(recipe.loss)[0] == "softplus":
            changes["loss"] = "poisson"
        candidate = Candidate(
            variation.name,
            replace(recipe, **(changes | given)),
            variation.bin_gain if has_free_bins else 1.0,
            variation.embedding_gain if schema.embedded else 1.0,
            variation.column_share if recipe.layers else 1.0,
            variation.group_share if recipe.lasso else 0.0,
        )
        if all(candidate[1:] != other[1:] for other in distinct):
            distinct.append(candidate)
    return distinct
