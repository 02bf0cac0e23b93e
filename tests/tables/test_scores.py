import numpy as np
import pytest
from helpers import batch, network
from scipy.special import softmax
from sklearn import metrics

import handprop as hp
from handprop.tables.learn.calibration import calibration
from handprop.tables.score import scores
from handprop.tables.tasks import Classification, Regression
from handprop.tables.tasks.objectives import on_labels

RANDOM = np.random.default_rng(0)
TWO = Classification("y", ["no", "yes"], ["no", "yes"], [0.7, 0.3], positive=1, threshold=0.35)
P = RANDOM.uniform(0.05, 0.95, 500).round(1).clip(0.05, 0.95)  # with ties
LABELS, OUTPUTS = (RANDOM.uniform(size=500) < P).astype(int), np.column_stack([1 - P, P])


def score(target, outputs, truth, clusters):
    return scores.score(target, outputs.__getitem__, truth, clusters)


def test_class_scores_equal_scikit_learns():
    found, said = score(TWO, OUTPUTS, LABELS, np.arange(500)), P >= 0.35
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(LABELS, said))
    assert found["log_loss"] == pytest.approx(metrics.log_loss(LABELS, P))
    assert found["roc_auc"] == pytest.approx(metrics.roc_auc_score(LABELS, P))
    assert found["pr_auc"] == pytest.approx(metrics.average_precision_score(LABELS, P))
    assert found["classes"][1]["precision"] == pytest.approx(metrics.precision_score(LABELS, said))
    assert found["classes"][1]["recall"] == pytest.approx(metrics.recall_score(LABELS, said))
    assert found["baseline"]["accuracy"] == pytest.approx(np.mean(LABELS == 0))


def test_regression_scores_equal_scikit_learns():
    truth = 1e6 + 5 * P + RANDOM.normal(size=500)
    found = score(Regression("y", centre=1e6, spread=3), 1e6 + 5 * P, truth, np.arange(500))
    assert found["rmse"] == pytest.approx(metrics.root_mean_squared_error(truth, 1e6 + 5 * P))
    assert found["mae"] == pytest.approx(metrics.mean_absolute_error(truth, 1e6 + 5 * P))
    assert found["r2"] == pytest.approx(metrics.r2_score(truth, 1e6 + 5 * P))


def test_repeats_do_not_narrow_an_interval_and_a_perfect_score_has_one():
    def width(rows, units):
        return np.ptp(score(TWO, OUTPUTS[rows], LABELS[rows], units)["intervals"]["accuracy"])

    rows, repeats = np.arange(500), np.arange(4500) % 500
    assert width(rows, rows) == pytest.approx(4 * np.sqrt(0.7 * 0.3 / 500), rel=0.2)
    assert width(repeats, repeats) == pytest.approx(width(rows, rows), rel=0.2)
    perfect = score(TWO, np.eye(2)[LABELS[:20]], LABELS[:20], np.arange(20))
    assert perfect["intervals"]["accuracy"] == pytest.approx([0.839, 1], abs=1e-3)


def test_calibration_finds_the_scale_and_tilt_that_were_applied():
    z, tilt = 2 * RANDOM.normal(size=(20_000, 3)), np.array([1.0, 0, -1])
    labels = (softmax(z, axis=1).cumsum(axis=1) < RANDOM.uniform(size=(20_000, 1))).sum(axis=1)
    found = calibration((z - 0.5 * tilt) / 3, labels, np.ones(20_000), tilt)
    assert found == pytest.approx((3, 0.5), abs=0.08)


def test_the_smoothed_loss_is_cross_entropy_on_smoothed_targets_and_passes_the_checker():
    net, loss = network([3, 4], ["softmax"]), on_labels("cross_entropy", 0.2)
    xs, ys = batch(net, "cross_entropy")
    expected = hp.evaluate(net, xs, 0.8 * np.eye(4)[ys] + 0.05, loss="cross_entropy").loss
    assert hp.evaluate(net, xs, ys, loss=loss).loss == pytest.approx(expected)
    assert hp.check_gradients(net, xs, ys, loss=loss).passed
