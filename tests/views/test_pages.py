"""The pages, in a real browser."""

import shutil

import numpy as np
import pytest
from helpers import batch, network
from playwright.sync_api import sync_playwright
from samples import QUICK, as_csv, write

import handprop as hp
from handprop.sklearn import HandpropRegressor

BROWSER = next(
    filter(None, map(shutil.which, ["chromium", "google-chrome", "chromium-browser"])), None
)
HOSTILE = "</svg><script>alert(1)</script> $x$ 名"

pytestmark = pytest.mark.skipif(BROWSER is None, reason="needs chromium on the PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER)


@pytest.fixture
def visit(browser):
    """Open a file. Afterwards, it must have logged nothing and asked for nothing else."""
    page, complaints = browser.new_page(offline=True), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda complaint: complaints.append(complaint))
    page.on("request", lambda r: r.url.startswith(("file:", "data:")) or complaints.append(r.url))

    def open_file(path):
        assert path.stat().st_size < 2_000_000
        page.goto(path.as_uri())
        return page

    yield open_file
    page.close()
    assert complaints == []


def test_stepping_shows_the_librarys_values_and_then_its_deltas(visit, tmp_path):
    net, loss = network([784, 12, 3], ["tanh", "softmax"]), "cross_entropy"
    (x,), (y,) = batch(net, loss, 1)
    hp.explain(net, x, y, loss=loss, names=[HOSTILE] * 784).save(tmp_path / "page.html")
    page, (_, trace, signals) = visit(tmp_path / "page.html"), hp.backprop(net, x, y, loss=loss)

    def shown(kind, layer):
        units = page.locator(f'.unit[data-layer="{layer}"]').all()
        return {
            int(unit.get_attribute("data-unit")): float(text.text_content().split()[-1])
            for unit in units
            if (text := unit.locator(f".{kind}")).is_visible()
        }

    assert (shown("value", 0), page.is_disabled("#back")) == ({}, True)
    for layer in (0, 1):
        page.click("#next")
        values = shown("value", layer)
        assert len(values) == min(8, net.sizes[layer + 1])
        assert values == pytest.approx(
            {j: float(trace.layers[layer].a[j]) for j in values}, rel=1e-3
        )
    page.keyboard.press("ArrowRight")
    assert page.locator(".step:visible h3").inner_text() == "4. The loss"
    for layer in (1, 0):
        assert shown("delta", layer) == {}
        page.keyboard.press("ArrowRight")
        expected = {j: float(signals.deltas[layer][j]) for j in shown("value", layer)}
        assert shown("delta", layer) == pytest.approx(expected, rel=1e-2)
    page.keyboard.press("ArrowLeft")
    assert shown("delta", 0) == {}
    for _ in range(3):
        page.click("#next")
    assert (page.inner_text("#position"), page.is_disabled("#next")) == ("Step 8 of 8", True)

    page.locator('.unit[data-layer="-1"] .value').first.hover()
    assert HOSTILE in page.inner_text("#detail")
    page.locator('.edge[data-layer="1"]').last.dispatch_event("pointerover")
    k, grads = max(shown("value", 0)), hp.gradients(net, trace, signals)
    gradient_line = page.inner_text("#detail").splitlines()[2]
    assert float(gradient_line.split()[-1]) == pytest.approx(
        float(grads.layers[1].weight[2, k]), rel=1e-3
    )


def test_a_report_points_to_the_mislabelled_line_and_the_column_that_matters(
    visit, handprop, tmp_path
):
    xs = np.random.default_rng(0).normal(size=(200, 2))
    is_high = xs[:, 0] > 0
    flipped = int(xs[:, 0].argmax())
    is_high[flipped] = False
    rows = [[*x, HOSTILE if high else "low"] for x, high in zip(xs, is_high, strict=True)]
    table = write(tmp_path / "t.csv", "A title\n\n" + as_csv(rows, [f"a {HOSTILE}", "noise", "y"]))
    options = ["--test-fraction", 0, "--report", "r.html", "--json", *QUICK]
    scores = handprop("train", table, "--target", "y", *options).json()["training"]
    page = visit(tmp_path / "r.html")

    assert page.locator("#suspects td").all_inner_texts()[:3] == [
        f"line {flipped + 4}",
        "low",
        HOSTILE,
    ]
    counts = np.reshape(
        [int(cell or 0) for cell in page.locator("#confusion td").all_inner_texts()], (2, 2)
    )
    assert (counts.sum(), np.trace(counts) / 200) == (200, pytest.approx(scores["accuracy"]))
    assert page.locator("figure svg").count() == 6
    importance = page.locator("figure", has_text="when shuffled").text_content()
    assert importance.index("a </svg>") < importance.index("noise")


def test_an_estimator_writes_the_same_report(visit, tmp_path):
    xs = np.random.default_rng(0).normal(size=(100, 2))
    ys = np.where(np.arange(100) == 37, 50, xs[:, 0])
    with pytest.warns(UserWarning, match="50 at row 37"):
        HandpropRegressor(layers=[8], epochs=20, members=1).fit(xs, ys, report=tmp_path / "r.html")
    page = visit(tmp_path / "r.html")
    assert page.locator("#suspects td").all_inner_texts()[:2] == ["row 37", "50"]
    assert page.locator("figure", has_text="Predicted against actual").count() == 1
