import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
EXAMPLES = {
    name: blocks
    for name, path in PAGES.items()
    if (
        blocks := re.findall(
            r"^```python\n(.*?)^```", path.read_text("utf-8"), re.DOTALL | re.MULTILINE
        )
    )
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_pages_examples_run_and_their_assertions_hold(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if any("import onnxruntime" in block for block in EXAMPLES[name]):
        pytest.importorskip("onnxruntime")  # it has no build for Python 3.15 yet
    variables = {"__name__": __name__}
    for block in EXAMPLES[name]:
        exec(compile(block, name, "exec"), variables)


def test_links_lead_somewhere():
    assert "README.md" in EXAMPLES
    for path in PAGES.values():
        for link in re.findall(r"\]\((?!https:)([^)#]+)", path.read_text("utf-8")):
            assert (path.parent / link).exists(), f"{path.name}: {link}"
