"""With 5% of the labels flipped, how many of the rows that a ranking puts first are flipped ones?

The report uses the first ranking. Each figure is a mean over three seeds.
"""

import numpy as np
from tables import read
from timing import print_head, print_row

import handprop as hp
from handprop.research.insights import Scored
from handprop.sklearn import HandpropClassifier

SHARE = 0.05


def rankings(name: str, seed: int) -> dict[str, list[float]]:
    (frame, labels), random = read(name), np.random.default_rng(seed)
    classes, is_flipped = labels.max() + 1, random.random(len(labels)) < SHARE
    labels = (labels + is_flipped * random.integers(1, classes, len(labels))) % classes

    model = HandpropClassifier(random_state=seed).fit(frame, labels)

    xs = model.model_.encode(frame)
    each = [hp.per_example(net, xs, labels, loss="cross_entropy") for net in model.networks_]
    losses = np.array([found.losses for found in each])
    scores = {
        "The out-of-fold loss": Scored.of(xs, labels, model.out_of_fold_.outputs).losses(),
        "The ensemble's loss": Scored.of(xs, labels, model.predict_proba(frame)).losses(),
        "The networks' mean loss": losses.mean(axis=0),
        "Self-influence, ‖g‖²": np.mean([found.norms() ** 2 for found in each], axis=0),
    }
    tops = (20, 100, is_flipped.sum())
    return {
        key: [is_flipped[np.argsort(-score)[:top]].mean() for top in tops]
        for key, score in scores.items()
    }


if __name__ == "__main__":
    print_head("Table", "Ranking", "First 20", "First 100", "As many as were flipped")
    for table in ("spambase", "letter"):
        runs = [rankings(table, seed) for seed in range(3)]
        for ranking in runs[0]:
            shares = np.mean([run[ranking] for run in runs], axis=0)
            print_row(table, ranking, *(f"{share:.0%}" for share in shares))
