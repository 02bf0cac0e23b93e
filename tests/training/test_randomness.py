import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from handprop.training.randomness import dropout_mask, shuffled

SEED = np.uint32([0, 7])


def orders(count, epochs, length):
    each = jax.vmap(lambda epoch, count: shuffled(SEED, epoch, count, length), (0, None))
    return np.asarray(jax.jit(each)(np.arange(epochs), jnp.int32(count)))


@pytest.mark.parametrize("count", [1, 2, 97, 256])
def test_each_epoch_visits_each_row_once_and_stays_in_bounds(count):
    found = orders(count, 5, 256)
    assert (np.sort(found[:, :count]) == np.arange(count)).all()
    assert found.max() < count


def test_all_orders_of_four_rows_are_equally_likely():
    _, counts = np.unique(orders(4, 24_000, 4), axis=0, return_counts=True)
    assert len(counts) == 24
    assert stats.chisquare(counts).pvalue > 1e-3


def test_batches_of_a_sorted_file_are_as_mixed_as_random_ones():
    shares = (orders(100_000, 2, 100_000) < 50_000).reshape(-1, 100).mean(axis=1)
    assert shares.std() == pytest.approx(0.05, rel=0.06)


def test_dropout_masks_have_mean_one_and_are_independent():
    def mask(seed=SEED, step=0, layer=1):
        return np.asarray(dropout_mask(seed, jnp.uint32(step), layer, (200, 200), 0.25))

    first = mask()
    assert np.unique(first).tolist() == pytest.approx([0, 4 / 3])
    assert first.mean() == pytest.approx(1, abs=0.01)
    others = [
        mask(step=1),
        mask(layer=2),
        mask(SEED + 1),
        np.roll(first, 1, 0),
        np.roll(first, 1, 1),
    ]
    for other in others:
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.02
