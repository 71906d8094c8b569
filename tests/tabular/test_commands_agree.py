"""Every command and Python call takes the same files, options, columns and missing values."""

import json
import os
from pathlib import Path

import click
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import spellvec
from spellvec import SpellvecError
from spellvec.cli.main import commands
from spellvec.core.system import get_core_count
from spellvec.integrations.sklearn import TextClassifier, TextVectorizer
from spellvec.tabular.writer import write_table

TEXTS = ["the parcel is very late", "wrong invoice total"]
LABELS = ["shipping", "billing"]


@pytest.fixture(scope="module")
def english():
    return spellvec.load("en")


@pytest.fixture(scope="module")
def classifier(english):
    return spellvec.finetune(english, {"text": TEXTS, "label": pd.Categorical(LABELS)}, quiet=True)


@pytest.fixture
def run_command(cli, classifier, english, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        spellvec, "load", lambda source, **_: classifier if source == "router" else english
    )
    Path("topics.csv").write_text("name\nparcel\ninvoice\n")

    def run(*arguments, input=None):
        result = cli(*arguments, input=input)
        assert result.exit_code == 0, result.output
        return result.stdout

    return run


@pytest.fixture
def run_all(run_command):
    def run(file, *options, input=None):
        outputs = [
            run_command(*command, file, *options, input=input)
            for command in (["embed", "--texts"], ["predict", "router"], ["tokenize"])
        ]
        rows = run_command(
            "match", file, "topics.csv", "--catalogue-column=name", "--json", *options, input=input
        )
        return [*outputs, [json.loads(row)["score"] for row in rows.splitlines()]]

    return run


@pytest.mark.parametrize("name", ["calls.csv", "calls.tsv", "calls.jsonl", "calls.xlsx"])
def test_table_gives_same_result_as_its_texts(run_all, name):
    write_table(Path(name), ["Case", "Message"], enumerate(TEXTS), overwrite=False)
    expected = run_all("-", input="\n".join(TEXTS))
    assert run_all(name) == expected
    assert run_all("-", input=Path(name).read_bytes()) == expected
    assert run_all(Path(name).rename("calls.txt"), "--column", "message") == expected


@pytest.mark.parametrize("first_line", ["Title", "text"])
def test_single_column_name_is_handled_alike(run_all, run_command, first_line):
    content = f"{first_line}\n{TEXTS[0]}\n"
    Path("calls.txt").write_text(content)
    outputs = run_all("calls.txt")
    assert [output.count("\n") for output in outputs[:3]] + [len(outputs[3])] == [2] * 4
    assert run_all("-", "--lines", input=content) == outputs
    for command in (["embed"], ["predict", "router"], ["tokenize"], ["match", "-"]):
        with pytest.raises(SpellvecError, match="could be a header or a text"):
            run_command(*command, input=content)


def test_predict_keeps_columns(run_command):
    Path("calls.csv").write_text(f"id,text,prediction\n007,{TEXTS[0]},x\n008,,y\n")
    expected = f"id,text,prediction,prediction_2\n007,{TEXTS[0]},x,shipping\n008,,y,\n"
    assert run_command("predict", "router", "calls.csv") == "shipping\n\n"
    assert run_command("predict", "router", "calls.csv", "--keep-columns") == expected
    run_command("predict", "router", "calls.csv", "-o", "out.csv")
    assert Path("out.csv").read_text() == expected
    row = json.loads(
        run_command("predict", "router", "--json", "-k9", "--probabilities", input="parcel")
    )
    assert [row["prediction"], row["prediction_2"]] == LABELS
    assert row["probability"] + row["probability_2"] == pytest.approx(1, abs=1e-3)


def test_ambiguous_text_columns_are_listed(run_command):
    Path("wide.csv").write_text(",".join([*map("c{}".format, range(30)), "name", "text"]))
    with pytest.raises(SpellvecError, match="It has 'text' and 'name'"):
        run_command("match", "wide.csv")


@pytest.mark.parametrize(
    "arguments",
    [
        "match topics.csv -o topics.csv",
        "match - topics.csv -o link.csv",
        "predict router topics.csv -o topics.csv",
        "report en --pairs topics.csv -o topics.csv",
        "convert topics.csv topics.csv --to csv",
        "distill en --words topics.csv --save-targets topics.csv",
        "finetune en topics.csv -o topics.csv",
        "train glove topics.csv -o topics.csv",
    ],
)
def test_output_that_is_input_is_rejected(run_command, arguments):
    os.link("topics.csv", "link.csv")
    with pytest.raises(SpellvecError, match="would overwrite the input"):
        run_command(*arguments.split(), "--overwrite")


def list_commands(group=commands, prefix=()):
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from list_commands(command, (*prefix, name))
        else:
            yield (*prefix, name), command


@pytest.mark.parametrize("names", [names for names, _ in list_commands()], ids=" ".join)
def test_repeated_option_is_rejected(cli, names):
    assert "--threads takes one value" in cli(*names, "--threads=1", "--threads", 2).output


def test_reader_options_are_shared():
    for names, command in list_commands():
        flags = {flag for parameter in command.params for flag in parameter.opts}
        if names[0] not in ("neighbors", "info", "convert", "compare", "report"):
            assert {"--column", "--sheet", "--encoding", "--skip-invalid"} <= flags, names


def test_threads_limits_core_count(run_command, english, monkeypatch):
    counts, available = [], get_core_count()
    monkeypatch.setattr(
        spellvec, "load", lambda *_, **__: counts.append(get_core_count()) or english
    )
    run_command("embed", "--threads", 1, input="rug")
    assert (counts, get_core_count()) == ([1], available)


@pytest.mark.parametrize(
    "texts",
    [
        *([TEXTS[0], missing] for missing in (None, np.nan, np.float32("nan"), pd.NA, pd.NaT)),
        pd.Series([TEXTS[0], None], index=[5, 3], dtype="string"),
        pd.Categorical([TEXTS[0], None]),
        pd.DataFrame({"id": [1, 2], "text": [TEXTS[0], np.nan]}),
        pd.DataFrame({"body": [TEXTS[0], None]}).values,
        np.array([[TEXTS[0]], [""]]),
        pa.chunked_array([[TEXTS[0]], [None]], pa.string()),
        pa.table({"text": [TEXTS[0], None]}),
        {"text": [TEXTS[0], pd.NA]},
    ],
    ids=range(13),
)
def test_python_calls_take_same_columns(english, classifier, open_corpus, texts):
    expected = english.embed_texts([TEXTS[0], ""])
    np.testing.assert_array_equal(english.embed_texts(texts), expected)
    np.testing.assert_array_equal(TextVectorizer(english).fit_transform(texts), expected)
    assert classifier.predict(texts) == ["shipping", None]
    index = spellvec.Index(texts, english)
    assert [index[0], index[1]] == [TEXTS[0], ""]
    assert open_corpus(texts).sha256 == open_corpus(TEXTS[:1]).sha256


def test_array_of_two_columns_is_rejected(english, classifier):
    for call in (english.embed_texts, classifier.predict, spellvec.Index):
        with pytest.raises(SpellvecError, match=r"shape \(2, 2\)"):
            call(np.array([TEXTS, LABELS]))


@pytest.mark.parametrize(
    "classes", [["x", "x ", "y"], ["1.0", "2", "1"], ["Yes", "yes", "yes."], ["", "a\nb", "a b"]]
)
def test_text_classifier_keeps_classes_apart(english, classes):
    texts = [*TEXTS, "reset my password"]
    model = TextClassifier(english, random_state=None, n_jobs=-2).fit(texts * 3, classes * 3)
    assert list(model.predict(texts)) == classes
    np.testing.assert_allclose(model.predict_proba(texts).sum(axis=1), 1, atol=1e-5)
