import os
import re
import shutil
import subprocess

import pytest

import spellvec
from spellvec.evaluation.report import diagnostics
from spellvec.models.table_vectors import TableVectors
from spellvec.models.word_vectors import Vocabulary

SCRIPT_INJECTION = "</script><script>document.title='ran'</script><b>"


@pytest.fixture(scope="module")
def page(tmp_path_factory, character_model, table_model, topics):
    directory = tmp_path_factory.mktemp("report")
    (directory / "pairs.csv").write_text(
        "".join(f"{a},{b},{n}\n" for n, (a, b) in enumerate(zip(*topics[:2], strict=True))), "utf-8"
    )
    words = [SCRIPT_INJECTION if word == "violin" else word for word in table_model.words]
    models = {
        f"<i>{SCRIPT_INJECTION}": TableVectors(Vocabulary(words=words), table_model.vectors),
        "characters": character_model,
    }
    spellvec.report(models, directory / "report.html", pairs=directory / "pairs.csv")
    return directory / "report.html"


def test_browser_renders_the_page_offline_with_words_escaped(page, tmp_path):
    browser = shutil.which("chromium") or pytest.skip("needs chromium")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --virtual-time-budget=5000 --dump-dom"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *flags.split(), f"--user-data-dir={tmp_path}", page.as_uri() + "#Piano"]
    html = subprocess.run(command, capture_output=True, text=True, timeout=240).stdout
    assert "<title>spellvec: &lt;i&gt;" in html
    html = html[: html.index('<script id="data"')]
    assert html.count('js-plotly-plot"') == 4
    buttons = re.findall("<td><button>(.*?)</button>", html)
    assert len(buttons) == 16  # the case-sensitive model matches the lowercased query
    assert any(button.startswith("&lt;/script&gt;") for button in buttons)
    assert "<h3>characters: piano (" in html
    assert html.count('class="textpoint"') >= 4  # at least one label per topic
    assert "<h2>What changed</h2>" in html
    assert "characters: encoder" in html


def test_page_warns_about_low_vocabulary_coverage(page, table_model, tmp_path):
    assert "Low coverage" not in page.read_text("utf-8")
    pairs = tmp_path / "pairs.csv"
    pairs.write_text("".join(f"absent{n},piano,{n}\n" for n in range(20)), "utf-8")
    spellvec.report({"<b>": table_model}, tmp_path / "report.html", pairs=pairs)
    html = (tmp_path / "report.html").read_text("utf-8")
    assert "Low coverage: the vocabulary of &lt;b&gt; contains" in html


def test_page_shows_evaluate_scores_except_low_coverage_ones(table_model, tmp_path, monkeypatch):
    def evaluate(models, **options):
        assert "protocol" not in options
        cell = {"score": 0.5, "interval": [0.4, 0.6], "coverage": 1}
        return {"m": {"men": cell | {"in_vocabulary": 0.1}, "rw": cell | {"in_vocabulary": 0.9}}}

    monkeypatch.setattr("spellvec.evaluation.report.page.evaluate", evaluate)
    spellvec.report({"m": table_model}, tmp_path / "report.html")
    html = (tmp_path / "report.html").read_text("utf-8")
    assert "<td>rw</td>" in html
    assert "<td>men</td>" not in html


def test_typos_reduce_static_model_accuracy_most(character_model, table_model):
    static_accuracies, character_accuracies = (
        diagnostics.compute_typo_accuracies(model, table_model.words)
        for model in (table_model, character_model)
    )
    assert static_accuracies[0] == character_accuracies[0] == 1
    assert max(static_accuracies[1:]) < 0.1
    assert min(character_accuracies) > 0.6


def test_cumulative_variance_reaches_one_at_the_matrix_rank(table_model):
    low_rank = table_model.vectors * (([1] * 3) + [0] * (table_model.dim - 3))
    model = TableVectors(Vocabulary(words=table_model.words), low_rank.astype("f4"))
    variances = diagnostics.compute_cumulative_variance(model, model.words)
    assert variances[1] < variances[2] == pytest.approx(1)


def test_report_command_does_not_overwrite_by_default(cli, page, character_directory):
    with pytest.raises(spellvec.SpellvecError, match="`overwrite=True`"):
        cli("report", character_directory, "-o", page)


def test_page_contains_no_directory_names(page, table_model, tmp_path):
    models = [tmp_path / client / "vectors" for client in ("acme-secret", "zenith-secret")]
    for path in models:
        table_model.save(path)
    pairs = shutil.copy(page.with_name("pairs.csv"), tmp_path / "acme-secret")
    spellvec.report(models, tmp_path / "report.html", pairs=pairs)
    html = (tmp_path / "report.html").read_text("utf-8")
    assert "-secret" not in html
    assert tmp_path.name not in html
    assert "<title>spellvec: vectors (1), vectors (2)</title>" in html
    assert "<td>pairs.csv</td>" in html
