import json

import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

import spellvec
from spellvec import SpellvecError
from spellvec.core.arrays import normalize_rows
from spellvec.core.settings.base_settings import ReaderOptions
from spellvec.evaluation.texts import baselines, user_datasets
from spellvec.evaluation.texts.text_datasets import (
    ClassificationDataset,
    MatchingDataset,
    read_prepared_datasets,
)
from spellvec.evaluation.texts.text_scores import score_texts

OPTIONS = ReaderOptions()
RATED = {
    "left": ["tiger zebra", "piano violin", "river ocean", "market trade"],
    "right": ["zebra monkey", "violin taxes", "guitar chorus", "unheard"],
    "scores": [5, 3, 0.5, 1],
}
MATCHES = {
    "catalogue": ["river ocean", "piano violin", "tiger zebra"],
    "queries": ["violin piano", "zebra", "ocean"],
    "answers": [[1], [0, 2], [2]],
}
LABELED = {"train": ["a", "b"], "train_labels": [0, 1], "test": ["a"], "test_labels": [0]}


@pytest.fixture(autouse=True)
def data_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("SPELLVEC_DATA", str(tmp_path / "data"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "data"


@pytest.fixture
def write_file(tmp_path):
    def write_content(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
        return path

    return write_content


@pytest.fixture
def rows(topics):
    """Return (text, topic index) pairs."""
    return [(f"{t[i]} {t[i - 1]} {t[i - 2]}", n) for i in range(10) for n, t in enumerate(topics)]


@pytest.fixture
def prepared_directory(write_file, rows):
    texts, labels = map(list, zip(*rows, strict=True))
    topics = {"train": texts[:32], "train_labels": labels[:32], "test": texts[32:]}
    topics |= {"test_labels": labels[32:], "noisy": ["qqq"] * 8, "out_of_scope": ["zzz", "xyx"]}
    write_file("data/texts/rated.json", RATED)
    write_file("data/texts/match-things.json", [MATCHES, MATCHES | {"answers": [[1], [2], [0]]}])
    return write_file("data/texts/topics.json", topics).parent


def test_prepared_datasets_are_scored_with_a_tfidf_baseline(prepared_directory, table_model):
    results = spellvec.evaluate({"ours": table_model}, tasks="texts")
    assert list(results) == ["ours", "TF-IDF"]
    for measures in results.values():
        scores = {name: measure["score"] for name, measure in measures.items()}
        assert list(scores) == [
            "vectors: rated",
            "vectors: topics",
            "vectors: topics-noisy",
            "classifier: topics",
            "classifier: topics-noisy",
            "classifier: topics-abstain",
            "matching: things",
        ]
        assert scores["vectors: topics"] == scores["classifier: topics"] == 1
        assert scores["classifier: topics-abstain"] == 1
        assert scores["vectors: topics-noisy"] == 0.25
        assert measures["vectors: topics-noisy"]["coverage"] == 0
        assert scores["matching: things"] == pytest.approx((2 / 3 + 1) / 2, abs=1e-4)
    left, right = (
        normalize_rows(table_model.embed_texts(RATED[side])) for side in ("left", "right")
    )
    rated = results["ours"]["vectors: rated"]
    assert rated["score"] == pytest.approx(spearmanr((left * right).sum(1), RATED["scores"])[0])
    assert rated["coverage"] == 0.75


def test_evaluate_command_scores_user_tables(
    write_file, rows, character_directory, prepared_directory, cli
):
    write_file("topics.csv", "Text;Label\n" + "".join(f"{text};{n}\n" for text, n in rows))
    pairs = zip(*RATED.values(), strict=True)
    write_file(
        "rated.tsv", "text1\ttext2\tscore\n" + "".join(f"{a}\t{b}\t{n}\n" for a, b, n in pairs)
    )
    write_file("matches.csv", "query,match\nzebra tiger,Tiger zebra\npiano,River\n,Piano\n")
    options = ["--labelled", "topics.csv", "--text-pairs", "rated.tsv", "--matches", "matches.csv"]
    results = json.loads(cli("evaluate", character_directory, *options, "--json").stdout)
    for scores in results.values():
        assert list(scores) == [
            "vectors: topics.csv",
            "vectors: rated.tsv",
            "classifier: topics.csv",
            "matching: matches.csv",
        ]
        assert scores["classifier: topics.csv"]["score"] == 1
        assert scores["matching: matches.csv"]["score"] == 0.5
    output = cli(
        "evaluate", character_directory, *options, "--task", "texts", "--job", "matching"
    ).stdout
    assert output.splitlines()[0].endswith("TF-IDF")
    assert [line.split()[1] for line in output.splitlines()[1:-2]] == ["things", "matches.csv"]


def test_report_has_a_tfidf_column(write_file, table_model, tmp_path):
    pairs = write_file("pairs.csv", "tiger,zebra,3\npiano,violin,2\nriver,taxes,1\n")
    spellvec.report(table_model, "page.html", sets=write_file("rated.json", RATED), pairs=pairs)
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "<th>TF-IDF</th>" in page
    assert "<td>vectors: rated</td>" in page


def test_missing_dataset_errors_name_the_remedy(write_file, data_directory):
    with pytest.raises(SpellvecError, match=r"no texts to score on.*`sets`.*`labelled`"):
        spellvec.evaluate("a model that is never opened", tasks="texts")
    with pytest.raises(SpellvecError, match="does not exist"):
        spellvec.evaluate("en", sets="absent")
    with pytest.raises(SpellvecError, match=r"contains no \.json file"):
        spellvec.evaluate("en", sets=write_file("empty/notes.txt", "").parent)
    with pytest.raises(SpellvecError, match=r"no dataset for the job matching\. Pass `matches`"):
        spellvec.evaluate("en", sets=write_file("rated.json", RATED), jobs="matching")
    assert not data_directory.exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text,label\n", "is not JSON"),
        ({"words": []}, "not a text dataset"),
        ([], "not a text dataset"),
        (RATED | {"noisey": []}, "has a list 'noisey'"),
        (RATED | {"right": ["a"]}, "1 items in 'right' and 4 in 'left'"),
        (RATED | {"right": ["a", None, "b", "c"]}, "item 2 of 'right': None is not a string"),
        (RATED | {"scores": [1, 2, 3, float("nan")]}, "nan is not a number"),
        (RATED | {"left": [" "] * 4}, "every text of 'left' is empty"),
        (MATCHES | {"answers": [[1], [3], [0]]}, "indices from 0 to 2"),
        (MATCHES | {"answers": [1, 2, 0]}, "a list of indices"),
        (LABELED | {"test_labels": []}, "needs a list 'test_labels'"),
        (LABELED | {"train_labels": [0, 0]}, "fewer than two training labels"),
        (LABELED | {"test_labels": ["zero"]}, "no test text"),
    ],
)
def test_invalid_prepared_dataset_is_rejected(write_file, content, message):
    with pytest.raises(SpellvecError, match=message):
        read_prepared_datasets(write_file("set.json", content))


@pytest.mark.parametrize(
    ("kind", "content", "message"),
    [
        ("classification", "a,x\nb,y\n", "has no column 'text'"),
        ("classification", "text,label\na,x\n,y\n", "line 3 has no text"),
        ("classification", "text,label\na,x\nb,\n", "line 3 has '' for its label"),
        ("classification", "text,label\na,x\nb,y\n", "no test text"),
        ("classification", "text,label\na,Yes\nb,yes\n", "both 'Yes' and 'yes'"),
        ("classification", "text,label,split\na,x,dev\n", "'dev' for its split"),
        ("classification", "sentence1,sentence2,label\na,b,1\n", "to `text_pairs`"),
        (
            "similarity",
            "text1,text2,score\na,b,1\nc,d,high\ne,f,2\n",
            "line 3: 'high' is not a score",
        ),
        ("similarity", "text1,text2,score\na,b,1\nc,,3\ne,f,2\n", "line 3 lacks one of its texts"),
        ("matching", "query,match\na,b\nc,\n", "line 3 has no match"),
        ("classification", '{"text": "a", "label": ["x", "y"]}\n', "a list for its label"),
        ("matching", "query,match\na,b\nc,b\n", "two different matches"),
    ],
)
def test_invalid_table_is_rejected(write_file, kind, content, message):
    with pytest.raises(SpellvecError, match=message):
        getattr(user_datasets, f"read_{kind}_table")(write_file("table.csv", content), OPTIONS)


def test_table_over_the_row_limit_is_rejected(write_file, monkeypatch):
    monkeypatch.setattr(user_datasets, "MAX_TEXT_COUNT", 2)
    with pytest.raises(SpellvecError, match="over 2 rows"):
        user_datasets.read_matching_table(
            write_file("table.csv", "query,match\na,b\nc,d\ne,f\n"), OPTIONS
        )


def test_test_split_groups_duplicates_and_keeps_every_label_in_training(write_file, rows):
    lines = [f"{text},{n}\n{text.upper()},{n}\n" for text, n in [*rows, ("alone", 9)]]
    texts = user_datasets.read_classification_table(
        write_file("table.csv", "text,label\n" + "".join(lines)), OPTIONS
    )
    assert (len(texts.train), len(texts.test)) == (64, 18)
    assert not set(map(str.lower, texts.train)) & set(map(str.lower, texts.test))
    assert set(texts.train_labels) == set(texts.test_labels) | {"9"} == set("01239")


def test_tables_support_a_split_column_and_multiple_matches(write_file):
    labeled_path = write_file("table.csv", "text,label,split\na,1.0,train\nb,2,Train\nc,1,test\n")
    assert user_datasets.read_classification_table(labeled_path, OPTIONS) == ClassificationDataset(
        ["a", "b"], ["1", "2"], ["c"], ["1"]
    )
    matches = write_file("table.csv", "query,match\na,x\n,y\na,z\nb,x\n")
    assert user_datasets.read_matching_table(matches, OPTIONS) == [
        MatchingDataset(["x", "y", "z"], ["a", "b"], [[0, 2], [0]])
    ]


def test_abstention_is_scored_by_roc_auc_with_ties():
    class TextLengthSystem(baselines.EmbeddingSystem):
        def fit_classifier(self, texts, labels):
            return baselines.FittedClassifier(list, lambda inputs: np.array(list(map(len, inputs))))

    in_scope, out_of_scope = ["a", "bb", "bb", "dddd"], ["a", "bb", "ccc"]
    sets = {"set": ClassificationDataset([], [], in_scope, in_scope, out_of_scope=out_of_scope)}
    score = score_texts(TextLengthSystem(None), sets, ["classifier"])["classifier: set-abstain"]
    expected = roc_auc_score([1] * 4 + [0] * 3, list(map(len, in_scope + out_of_scope)))
    assert score.samples[0] == pytest.approx(expected)


def test_tfidf_matches_codes_and_symbols_or_returns_no_match():
    catalog = ["AB-13", "ab12", "🙂"]
    assert baselines.TfIdfSystem().match_queries(catalog, ["AB-12", "🙂", "q"]) == [
        1,
        2,
        baselines.NO_MATCH,
    ]
