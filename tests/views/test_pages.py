"""The pages, in a real browser."""

import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import batch, network
from playwright.sync_api import sync_playwright
from samples import QUICK, as_csv, fit, write

import handprop as hp
from handprop.sklearn import HandpropRegressor
from handprop.views.table_report import write_table_report

BROWSER = next(
    filter(None, map(shutil.which, ["chromium", "google-chrome", "chromium-browser"])), None
)
HOSTILE = "</svg><script>alert(1)</script> $x$ 名"

LONG = "What the bank recorded on the first page of the application form, under "
BROKEN_NUMBERS = """[...document.querySelectorAll("td, span.number")].filter((cell) => {
  const range = document.createRange();
  range.selectNodeContents(cell);
  return /^[-+\\d.,%e]+$/.test(cell.textContent) && range.getClientRects().length > 1;
}).map((cell) => cell.textContent)"""

pytestmark = pytest.mark.skipif(BROWSER is None, reason="needs chromium on the PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER)


@pytest.fixture(params=[1200, 360], ids=["desktop", "phone"])
def visit(browser, request):
    """Open a file. Afterwards, it must have logged nothing and asked for nothing else."""
    screen = {"width": request.param, "height": 640}
    page, complaints = browser.new_page(offline=True, viewport=screen, has_touch=True), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda complaint: complaints.append(complaint))
    page.on("request", lambda r: r.url.startswith(("file:", "data:")) or complaints.append(r.url))

    def open_file(path):
        assert path.stat().st_size < 2_000_000
        page.goto(path.as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= request.param
        assert page.evaluate(BROKEN_NUMBERS) == []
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

    assert page.locator("#suspects td").all_inner_texts()[:4] == [
        f"line {flipped + 4}",
        f"--row {flipped + 1}",
        "low",
        HOSTILE,
    ]
    counts = np.reshape(
        [int(cell or 0) for cell in page.locator("#confusion .count").all_inner_texts()], (2, 2)
    )
    assert (counts.sum(), np.trace(counts) / 200) == (200, pytest.approx(scores["accuracy"]))
    assert page.locator("#importance .label").all_inner_texts() == [f"a {HOSTILE}", "noise"]
    assert page.locator("h3", has_text="Both columns at once").count() == 1
    told = handprop("explain", "t.safetensors", table, "--row", flipped + 1).out
    assert f"at line {flipped + 4} of the file" in told


def test_an_estimator_writes_the_same_report(visit, tmp_path):
    xs = np.random.default_rng(0).normal(size=(100, 2))
    ys = np.where(np.arange(100) == 37, 50, xs[:, 0])
    with pytest.warns(UserWarning, match="50 at row 37"):
        HandpropRegressor(layers=[8], epochs=20, members=1).fit(xs, ys, report=tmp_path / "r.html")
    page = visit(tmp_path / "r.html")
    assert page.locator("#suspects td").all_inner_texts()[:2] == ["row 37", "50"]
    assert page.locator("figure", has_text="Predicted against actual").count() == 1


def is_on_screen(locator):
    box, screen = locator.bounding_box(), locator.page.viewport_size
    across = box["x"] >= 0 and box["x"] + box["width"] <= screen["width"] + 1
    return across and box["y"] >= 0 and box["y"] + box["height"] <= screen["height"] + 1


@pytest.fixture(scope="module")
def loans(tmp_path_factory):
    """Twenty columns with long names. The positive class is the first, and has a low threshold."""
    random, folder = np.random.default_rng(0), tmp_path_factory.mktemp("loans")
    frame = pd.DataFrame(random.normal(size=(1000, 19)).round(2)).add_prefix(LONG)
    frame["town"] = random.choice(["Bern", HOSTILE], 1000)
    risk = 2 * frame[f"{LONG}0"] + 2 * (frame["town"] == "Bern") + random.logistic(size=1000)
    frame["y"] = np.where(risk > 3, "bad", "good")
    trained = fit(frame, members=6, epochs=15, threshold=0.2)
    write_table_report(folder / "report.html", trained)
    hp.explain_row(trained.model, frame.drop(columns="y"), 5).save(folder / "row.html")
    return folder, frame, trained


@pytest.mark.optimised
def test_a_rows_page_opens_with_the_answer_the_values_and_the_reasons(visit, loans):
    folder, frame, trained = loans
    page, row = visit(folder / "row.html"), frame[5:6]
    assert is_on_screen(page.locator("#answer"))
    assert f"is “{trained.model.predict(row)[0]}”" in page.inner_text("#answer")
    reasons = trained.model.reasons(row)
    order = np.argsort(-np.abs(reasons.values[0]))
    expected = [f"{reasons.feature_names[i]} {reasons.data[0, i]}" for i in order]
    assert page.locator("#reasons .label").all_inner_texts() == expected
    shown = list(map(float, page.locator("#reasons .number").all_inner_texts()))
    assert shown == pytest.approx(100 * reasons.values[0, order], abs=0.06)
    assert page.locator("#network .after").all_text_contents() == ["bad", "good"]


def test_the_diagram_follows_the_step_and_answers_a_tap_and_the_keyboard(visit, loans):
    page = visit(loans[0] / "row.html")
    page.locator("nav").evaluate("nav => nav.scrollIntoView()")
    for layer in (-1, 0, 1):
        assert is_on_screen(page.locator(f'.unit[data-layer="{layer}"]').first)
        page.tap("#next")
    page.locator('.unit[data-layer="1"] rect').first.tap(position={"x": 10, "y": 20})
    assert page.inner_text("#detail").startswith("Layer 1, unit 0: bad")
    assert is_on_screen(page.locator("#detail"))
    page.locator('.unit[data-layer="0"]').first.focus()
    page.keyboard.press("Tab")
    assert page.inner_text("#detail").startswith("Layer 0, from input")


def test_a_reports_threshold_moves_and_its_columns_keep_their_names(visit, loans):
    folder, frame, trained = loans
    page, test = visit(folder / "report.html"), trained.scores["test"]
    assert f"finds {test['classes'][0]['recall']:.1%} of the “bad” rows" in page.inner_text(".lead")
    headings = page.locator("h2").all_inner_texts()
    assert headings[:2] + headings[-1:] == [
        "Choose a threshold",
        "Which columns matter",
        "Training",
    ]

    by_threshold = {f"{each['threshold']:g}": each for each in test["thresholds"]}
    page.focus("#threshold")
    for threshold, presses in (("0.2", 0), ("0.3", 10), ("0.5", 20)):
        for _ in range(presses):
            page.keyboard.press("ArrowRight")
        assert page.inner_text("#chosen") == page.inner_text("#option") == threshold
        shown = page.locator("#tradeoff tbody:visible td:last-child").all_inner_texts()[:3]
        assert shown == [
            f"{by_threshold[threshold][n]:.1%}" for n in ("flagged", "recall", "precision")
        ]

    assert page.locator("#importance .label").all_inner_texts()[:2] == [f"{LONG}0", "town"]
    assert "the 15 that matter most, of 20" in page.inner_text("body")
    assert page.locator("#shapes .label").all_inner_texts() == ["Bern", HOSTILE]
    assert "probability of “bad”" in page.locator("figure", has_text="Calibration").text_content()
    rows = [row.locator("td").all_inner_texts() for row in page.locator("#suspects tr").all()[1:]]
    assert all(
        label != answer == frame["y"].map({"bad": "good", "good": "bad"})[int(where[4:])]
        for where, label, answer, _ in rows
    )
    out_of_fold = set(trained.out_of_fold.rows.tolist())
    assert {int(row[0][4:]) in out_of_fold for row in rows} == {True, False}  # test rows too


def test_a_forecasts_report_shows_its_ranges_and_its_series(visit, tmp_path):
    day, shop = (axis.ravel() for axis in np.mgrid[:100, :3])
    sales = 1e6 * (1 + shop) + 1e4 * np.random.default_rng(0).normal(size=300)
    frame = {
        "date": pd.date_range("2021-01-01", periods=100)[day],
        "shop": np.array(["a", "b", "c"])[shop],
    }
    trained = fit(frame | {"sales": [f"{each:.0f} kg" for each in sales]}, "sales", epochs=20)
    write_table_report(tmp_path / "r.html", trained)
    page = visit(tmp_path / "r.html")
    assert page.locator("h2").first.inner_text() == "How far off an answer may be"
    assert f"hold {trained.scores['test']['ranges'][2]['covered']:.1%}" in page.inner_text("body")
    assert page.locator("#forecasts figcaption").all_inner_texts() == [
        "shop: c",
        "shop: b",
        "shop: a",
    ]
    assert "actual sales (kg)" in page.locator("figure", has_text="against").text_content()
