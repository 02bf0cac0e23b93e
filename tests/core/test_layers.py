"""One contract for every kind of layer, and for random nestings of them."""

from dataclasses import field, replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import KEY, REFERENCE, assert_close, assert_same

import handprop as hp

IDS, ROWS, LOSS = 4, 5, "cross_entropy"


class Rotate(hp.Layer):
    """A user's kind, with only what it must have: z = weight ⊙ (x, moved along some places)."""

    weight: jax.Array
    places: int = field(default=1, metadata={"static": True})

    @property
    def sizes(self):
        return self.weight.shape[-1], self.weight.shape[-1]

    def forward(self, x):
        return self.weight * jnp.roll(x, self.places)

    def backward(self, x, delta):
        return jnp.roll(self.weight * delta, -self.places)

    def gradient(self, x, delta):
        return replace(self, weight=delta * jnp.roll(x, self.places))


def rotate(key, size, kind=Rotate):
    return kind(1 + jax.random.normal(key, (size,)) / 3, 2)


# Each takes five inputs: three ids, of which the last may be padding, and two numbers.
FIRSTS = {
    "dense": [hp.dense(4, "tanh")],
    "dense without bias": [hp.dense(4, "gelu", bias=False, multiplier=0.3, scale=1)],
    "layer norm": [hp.layer_norm("tanh")],
    "layer norm without bias": [hp.layer_norm(bias=False, epsilon=0.1)],
    "embedding": [hp.embedding(IDS, 2, positions=[1, 0])],
    "padded embedding": [hp.embedding(IDS, 2, positions=range(3), padding=-1)],
    "average": [hp.embedding(IDS, 3, positions=range(3), average=True, padding=-1)],
    "two embeddings": [hp.embedding(IDS, 2, positions=[0]), hp.embedding(IDS, 3, positions=[0])],
    "activation": [hp.activate("silu")],
    "residual": [hp.residual([hp.layer_norm(), hp.dense(3, "tanh"), hp.dense(5)])],
    "own kind": [hp.dense(4, "tanh"), rotate],
}


def nesting(random, size, depth=2):
    """Parts that take and give `size` numbers."""
    parts = []
    for choice in random.integers(5 if depth else 3, size=random.integers(1, 3)):
        if choice == 0:
            bias, multiplier = random.random() < 0.5, random.uniform(0.5, 2)
            parts += [hp.dense(3, "tanh"), hp.dense(size, bias=bias, multiplier=multiplier)]
        elif choice < 3:
            parts.append(hp.layer_norm("softplus") if choice == 1 else rotate)
        else:
            parts.append(hp.residual(nesting(random, size, depth - 1)))
    return parts


def problem(case):
    random = np.random.default_rng(case if isinstance(case, int) else 0)
    if isinstance(case, int):
        first = list(FIRSTS.values())[4 + case % 4]
        parts = [*first, hp.dense(3), hp.residual(nesting(random, 3)), *nesting(random, 3)]
    else:
        parts = FIRSTS[case]
    net = hp.build(KEY, 5, [*parts, hp.dense(3, "softmax")])
    net = jax.tree.map(lambda array: array + random.normal(size=array.shape) / 5, net)
    if isinstance(case, int):
        net = hp.freeze(net, np.flatnonzero(random.random(len(net.layers) - 1) < 0.3))
    ids = [[0, 0, 0], [1, 2, 1], [3, 3, -1], [2, 0, -1], [1, 1, 3]]  # within and between rows
    return net, np.hstack([ids, random.normal(size=(ROWS, 2))]), random.integers(3, size=ROWS)


def reference_z(net, x, masks=None):
    """The network once more, by recursion and from the definitions."""

    def linear(layer, x):
        if isinstance(layer, hp.Embedding):
            ids = x[np.array(layer.positions)].astype(int)
            rows = jax.nn.one_hot(ids, len(layer.weight)) @ layer.weight  # −1 gives zeros
            rows = rows.sum(axis=0) / jnp.sum(ids >= 0) if layer.average else rows.ravel()
            return jnp.concatenate([jnp.delete(x, np.array(layer.positions)), rows])
        if isinstance(layer, hp.Dense):
            z = layer.multiplier * layer.weight @ x
        elif isinstance(layer, hp.LayerNorm):
            z = layer.weight * (x - x.mean()) / jnp.sqrt(x.var() + layer.epsilon)
        else:
            return layer.forward(x)
        return z if layer.bias is None else z + layer.bias

    def run(i, stop, h, skips):
        while i < stop:
            if here := [skip for skip in skips if skip[0] == i]:
                inner = list(skips)
                inner.remove(max(here))
                h, i = h + run(i, max(here)[1], h, inner), max(here)[1]
                continue
            layer = jax.lax.stop_gradient(net.layers[i]) if i in net.frozen else net.layers[i]
            h = linear(layer, h if masks is None or masks[i] is None else masks[i] * h)
            h = h if i == len(net.layers) - 1 else REFERENCE[layer.activation.name](h)
            i += 1
        return h

    return run(0, len(net.layers), x, net.skips)


def reference_loss(net, x, y, masks=None):
    return -jax.nn.log_softmax(reference_z(net, x, masks))[y]


CASES = [*FIRSTS, *range(4)]


@pytest.mark.parametrize("case", CASES)
def test_the_contract(case, x64):
    net, xs, ys = problem(case)

    @jax.jit
    def both(net, xs):
        rows = jax.vmap(jax.grad(reference_loss, (0, 1)), (None, 0, 0))(net, xs, ys)
        g = jax.vmap(hp.flatten)(rows[0])
        norms = jnp.linalg.norm(g, axis=1)
        z = jax.vmap(reference_z, (None, 0))(net, xs)
        jacobians = jax.vmap(jax.jacrev(reference_z), (None, 0))(net, xs)
        j, p = jax.vmap(jax.vmap(hp.flatten))(jacobians), jax.nn.softmax(z)
        hessians = jax.vmap(jnp.diag)(p) - p[:, :, None] * p[:, None]

        each = hp.per_example(net, xs, ys, loss=LOSS)
        through_apply = jax.grad(
            lambda net: (
                -jax.nn.log_softmax(hp.apply(net, xs, logits=True))[np.arange(ROWS), ys].mean()
            )
        )
        _, trace, signals = hp.backprop(net, xs[0], ys[0], loss=LOSS)
        return {
            "logits": (hp.predict(net, xs, logits=True), z),
            "one sample": (hp.flatten(hp.gradients(net, trace, signals)), g[0]),
            "input": (signals.input, rows[1][0]),
            "mean": (hp.flatten(hp.loss_and_grad(net, xs, ys, loss=LOSS)[1]), g.mean(axis=0)),
            "apply": (hp.flatten(through_apply(net)), g.mean(axis=0)),
            "each": (each.gradients(), rows[0]),
            "norms": (each.norms(), norms),
            "variance": (hp.flatten(each.variance()), g.var(axis=0)),
            "clipped": (hp.flatten(each.clipped_sum(1.0)), jnp.minimum(1, 1 / norms) @ g),
            "gram": (each.gram(), g @ g.T),
            "ntk": (hp.ntk(net, xs[:2], xs), jnp.einsum("njp,mkp->nmjk", j[:2], j)),
            "gauss-newton": (
                hp.flatten(hp.gauss_newton_diagonal(net, xs, ys, loss=LOSS)),
                jnp.einsum("njp,njk,nkp->p", j, hessians, j) / ROWS,
            ),
        }

    for name, (ours, expected) in both(net, xs).items():
        try:
            assert_close(ours, expected, 1e-9)
        except AssertionError as error:
            raise AssertionError(name) from error

    report = hp.check_gradients(net, xs, ys, loss=LOSS)
    assert report.passed, report
    parameters = [c for c in report.comparisons if c.part in ("weight", "bias")]
    assert len(parameters) == len(jax.tree.leaves(net))
    assert all(c.difference_error is not None for c in parameters)


def test_kronecker_factors_are_exact_for_one_row_and_empty_for_a_frozen_layer(x64):
    parts = [hp.embedding(IDS, 2, positions=[0]), hp.layer_norm(), hp.dense(3), rotate]
    parts += [hp.dense(2, "tanh", bias=False, multiplier=3), hp.dense(2)]
    net, x = hp.freeze(hp.build(KEY, 3, parts), [2]), np.array([2, 0.3, -1])
    factors = jax.jit(lambda: hp.kfac(net, x[None], np.zeros((1, 2)), loss="squared_error"))()
    jacobian = jax.jit(jax.jacrev(reference_z))(net, x)

    def block(i):
        j = np.hstack([array.reshape(2, -1) for array in jax.tree.leaves(jacobian.layers[i])])
        return j.T @ j

    assert_close(np.kron(np.diag(factors[0].inputs), factors[0].deltas), block(0))
    for i in (1, 3, 4):
        assert_close(np.kron(factors[i].deltas, factors[i].inputs), block(i))
    assert factors[2].inputs.size == factors[2].deltas.size == 0


def test_dropout_masks_pass_through_blocks_and_spare_the_ids(x64):
    net, xs, ys = problem(0)
    masks = [None, *(np.arange(size) % 2 * 2.0 + 0.5 for size in net.sizes[1:-1])]

    @jax.jit
    def both(net):
        _, trace, signals = hp.backprop(net, xs[1], ys[1], loss=LOSS, masks=masks)
        return hp.gradients(net, trace, signals), jax.grad(reference_loss)(net, xs[1], ys[1], masks)

    assert_close(*both(net))
    net, xs, ys = problem("two embeddings")
    settings = {"loss": LOSS, "optimizer": hp.adam(0.05), "epochs": 50, "key": KEY}
    losses = hp.fit(net, xs, ys, dropout=0.2, **settings).history["loss"]
    assert losses[-10:].mean() < losses[0] / 2


def test_any_network_trains_in_an_ensemble_is_saved_and_continues(tmp_path):
    parts = [*FIRSTS["average"], *FIRSTS["residual"], rotate, hp.dense(3, "softmax", bias=False)]
    nets = jax.vmap(lambda key: hp.build(key, 5, parts))(keys := jax.random.split(KEY, 2))
    nets, (_, xs, ys) = hp.freeze(nets, [0, 2]), problem("average")
    settings = {"loss": LOSS, "optimizer": hp.adamw(0.05, weight_decay=1), "batch_size": 2}
    settings |= {"dropout": 0.1, "validation": (xs, ys)}
    whole = hp.fit_ensemble(nets, xs, ys, epochs=4, key=keys, **settings)
    for i, (before, after) in enumerate(zip(nets.layers, whole.state.network.layers, strict=True)):
        assert np.array_equal(before.weight, after.weight) == (i in (0, 2))

    net = hp.unstack(nets)[1]
    hp.save(tmp_path / "state", hp.fit(net, xs, ys, epochs=2, key=keys[1], **settings).state)
    with pytest.raises(ValueError, match=r"user-made layer 'Rotate'.*kinds=\[Rotate\]"):
        hp.load(tmp_path / "state")
    state = hp.load(tmp_path / "state", kinds=[Rotate])
    rest = hp.fit(net, xs, ys, epochs=2, state=state, **settings)
    assert_same(rest.state, hp.unstack(whole.state)[1])


def test_a_network_may_end_in_a_block_and_an_empty_list_averages_to_zero():
    net = hp.build(KEY, 2, [hp.residual([hp.dense(2, scale=0)])])
    assert_close(hp.predict(net, [[1, 2]]), np.array([[1.0, 2]]))
    bag = hp.build(KEY, 2, [hp.embedding(3, 2, average=True, padding=0)])
    expected = np.stack([np.zeros(2), bag.layers[0].weight[2]])
    assert_close(hp.predict(bag, [[0, 0], [2, 0]]), expected)


def test_a_slice_keeps_its_blocks_and_frozen_layers_in_a_new_network():
    parts = [hp.dense(5), *FIRSTS["residual"], hp.dense(3)]
    net, xs = hp.freeze(hp.build(KEY, 5, parts), [2]), problem("dense")[1]
    pieces = [hp.slice_layers(net, 0, 1), hp.slice_layers(net, 1, -1), net.layers[-1]]
    again = hp.build(KEY, 5, pieces)
    assert_close(hp.predict(again, xs), hp.predict(net, xs), 1e-6)
    assert again.frozen == (2,)
    with pytest.raises(ValueError, match="cut the residual block of layers 1 to 3"):
        hp.slice_layers(net, 0, 3)


def test_a_run_goes_on_with_other_layers_frozen():
    net, xs, ys = problem("dense")
    settings = {"loss": LOSS, "optimizer": hp.adam(0.1), "epochs": 2, "validation": (xs, ys)}
    state = hp.fit(net, xs, ys, key=KEY, **settings).state
    later = hp.fit(hp.freeze(net, [0]), xs, ys, state=state, **settings).state.network
    assert_same(later.layers[0], state.network.layers[0])
    assert not np.allclose(later.layers[1].weight, state.network.layers[1].weight)


def test_a_16_bit_embedding_adds_up_many_repeats():
    net = hp.build(KEY, 1, [hp.embedding(2, 1, scale=0)], dtype="bfloat16")
    _, grads = hp.loss_and_grad(net, np.zeros((4096, 1)), np.full(4096, 5), loss="squared_error")
    assert grads.layers[0].weight[0, 0] == -5


class Triangular(hp.Dense):
    def forward(self, x):
        return jnp.tril(self.weight) @ x

    def backward(self, x, delta):
        return delta @ jnp.tril(self.weight)

    def gradient(self, x, delta):
        return replace(self, weight=jnp.tril(jnp.outer(delta, x)))


def test_a_subclass_does_not_inherit_short_cuts_that_no_longer_hold():
    net = hp.build(KEY, 5, [Triangular(np.ones((3, 5)), activation="softmax")])
    each = hp.per_example(net, *problem("dense")[1:], loss=LOSS)
    assert_close(each.norms(), np.linalg.norm(each.gradients().layers[0].weight, axis=(1, 2)), 1e-5)


def test_a_report_tries_the_ids_among_many_columns(tmp_path):
    random = np.random.default_rng(0)
    xs = np.hstack([random.normal(size=(200, 35)), random.integers(4, size=(200, 1))])
    net = hp.build(KEY, 36, [hp.embedding(4, 2, positions=[35]), hp.dense(1)])
    rows, loss = (xs, 3 * (xs[:, 35] % 2) + xs[:, 0]), "squared_error"
    result = hp.fit(net, *rows, loss=loss, optimizer=hp.adam(0.05), epochs=20, key=KEY)
    hp.report(tmp_path / "r.html", result, *rows, loss=loss)
    assert "x[35]" in (tmp_path / "r.html").read_text()


def test_starting_weights():
    lecun = jax.nn.initializers.lecun_normal()
    parts = [hp.dense(100, init=lecun), hp.dense(200, scale=3), hp.dense(50, "relu")]
    variances = [float(np.var(layer.weight)) for layer in hp.build(KEY, 400, parts).layers]
    assert variances == pytest.approx([1 / 400, 9, 2 / 200], rel=0.05)


class WrongBackward(Rotate):
    def backward(self, x, delta):
        return self.weight * delta


class WrongGradient(Rotate):
    def gradient(self, x, delta):
        return replace(self, weight=delta * x)


class WrongShortCut(Rotate):
    def gradient_dot(self, x1, delta1, x2, delta2):
        return (delta1 @ delta2) * (x1 @ x2)


@pytest.mark.parametrize("kind", [WrongBackward, WrongGradient, WrongShortCut])
def test_the_checker_names_a_users_wrong_kind(kind):
    parts = [hp.dense(4, "tanh"), lambda key, size: rotate(key, size, kind), hp.dense(3, "softmax")]
    report = hp.check_gradients(hp.build(KEY, 5, parts), *problem("dense")[1:], loss=LOSS)
    assert report.origin == f"layer 1 ({kind.__name__})"


def test_a_kink_without_a_bias_is_no_false_alarm():
    net = hp.build(KEY, 2, [hp.dense(4, "relu", bias=False), hp.dense(2, "softmax", bias=False)])
    assert hp.check_gradients(net, [[0, 0], [1, 2]], [0, 1], loss=LOSS).passed


class WrongShape(Rotate):
    def backward(self, x, delta):
        return delta[:1]


def embedded(**options):
    return hp.build(KEY, 2, [hp.embedding(300, 2), hp.layer_norm(), hp.dense(1)], **options)


SQUARED = {"loss": "squared_error"}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hp.predict(embedded(), [[1, 300]]), "row 0 holds 300 at position 1.*0 to 299"),
        (lambda: hp.forward(embedded(), [-1, 2]), "holds -1.*padding="),
        (lambda: hp.predict(problem("two embeddings")[0], [[0, 0.5, 0, 0, 0]]), "layer 1.*0.5"),
        (lambda: hp.predict(embedded(dtype="bfloat16"), [[1, 2]]), "cannot tell 300 ids apart"),
        (lambda: hp.build(KEY, 2, [hp.residual([hp.dense(3)])]), "takes 2 numbers and gives 3"),
        (lambda: hp.build(KEY, 2, [hp.embedding(3, 2, positions=[2])]), "layer 0.*from 0 to 1"),
        (lambda: hp.build(KEY, 2, [hp.dense]), "layer 0 cannot be made"),
        (lambda: hp.build(KEY, 2, [8]), "layer 0 must be one such as"),
        (lambda: hp.build(KEY, 2, [WrongShape(np.ones(2))]), r"layer 0 \(WrongShape\) sends down"),
        (lambda: hp.freeze(embedded(), [3]), "no layer 3"),
        (lambda: hp.freeze(embedded(), [False, True]), "layers' numbers"),
        (lambda: hp.build(KEY, 2, [hp.Dense(np.ones((1, 2)), 2.0)]), "Dense.bias would be trained"),
        (
            lambda: hp.build(KEY, 2, [hp.embedding(3, 2, positions=[p]) for p in (0, 1)]),
            "layer 1 looks for an id at position 1.*last positions first",
        ),
        (lambda: hp.explain(embedded(), [1, 2], 0, **SQUARED), "layer 0 is of the kind Embedding"),
        (
            lambda: hp.backprop(embedded(), [1, 2], 0, rule=hp.sign_symmetry(), **SQUARED),
            "learning rule.*LayerNorm",
        ),
    ],
)
def test_what_has_no_meaning_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_under_jit_a_bad_id_gives_nan():
    outputs = jax.jit(hp.predict)(embedded(), jnp.array([[1, 300], [1, 2], [0.5, 2]]))
    assert np.isnan(outputs[:, 0]).tolist() == [True, False, True]
