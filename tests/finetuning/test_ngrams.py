"""The n-gram classifier."""

import itertools
import json
import random
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pandas
import pyarrow
import pytest
from scipy import sparse
from sklearn import metrics
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import spellvec
from spellvec import SpellvecError
from spellvec.finetuning.metrics import compute_metrics
from spellvec.finetuning.ngrams import classifier_training
from spellvec.finetuning.ngrams.calibration import fit_calibration
from spellvec.finetuning.ngrams.ngram_features import NgramVectorizer, tokenize_for_classifier
from spellvec.finetuning.ngrams.ngram_scoring import NgramScorer
from spellvec.finetuning.ngrams.svm_solver import BLOCK_SIZE, SvmBlock, SvmProblem
from spellvec.text.tokenizer import Tokenizer

NAMES = ["sea", "music", "money", "zoo"]
TEXTS = ["girafe and elefant", "the orchestar and its piano", "river " * 500, "猫 \ud800", "?!"]


@pytest.fixture(scope="module")
def rows(topics):
    rng = random.Random(0)
    topic_ids = rng.choices(range(4), k=200)
    texts = [" ".join(rng.choices(topics[n], k=rng.randrange(2, 6))) for n in topic_ids]
    return {"text": texts, "label": [NAMES[n] for n in topic_ids]}


@pytest.fixture(scope="module")
def english():
    return spellvec.load("en")


@pytest.fixture(scope="module")
def fit(english):
    return lambda data, **options: spellvec.finetune(english, data, quiet=True, **options)


@pytest.fixture(scope="module")
def tuned(fit, rows):
    return fit(rows)


@pytest.fixture(scope="module")
def model_directory(tuned, tmp_path_factory):
    path = tmp_path_factory.mktemp("classifier") / "model"
    tuned.save(path)
    return path


def test_the_ngram_head_is_the_default_and_handles_typos(tuned, english):
    assert tuned.provenance.settings["head"] == "ngrams"
    assert tuned.provenance.report["held_out"]["accuracy"] > 0.95
    assert tuned.labels == sorted(NAMES)
    assert tuned.predict(TEXTS[:3]) == ["zoo", "music", "sea"]
    np.testing.assert_array_equal(tuned.embed_texts(TEXTS), english.embed_texts(TEXTS))


def test_probabilities_do_not_depend_on_batching_or_saving(tuned, model_directory):
    probabilities = tuned.predict_proba(TEXTS)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-5)
    alone = [tuned.predict_proba([text])[0] for text in TEXTS]
    np.testing.assert_allclose(alone, probabilities, atol=1e-4)
    np.testing.assert_allclose(
        spellvec.load(model_directory).predict_proba(TEXTS), probabilities, atol=1e-6
    )
    assert {path.suffix for path in model_directory.rglob("*.*")} == {
        ".json",
        ".onnx",
        ".safetensors",
    }
    assert tuned.predict_proba([]).shape == (0, 4)


def test_query_and_document_prompts_are_delegated_to_the_base(tuned, monkeypatch):
    def embed_for_role(texts, role):
        return np.full((len(texts), tuned.dim), {"query": 1, "document": 2}[role], np.float32)

    monkeypatch.setattr(tuned.base, "_embed_for_role", embed_for_role)
    assert set(tuned.embed_queries(["tiger"])[0]) == {1}
    assert set(tuned.embed_documents(["tiger"])[0]) == {2}


def test_the_classifier_abstains(tuned):
    assert tuned.predict(["", " \u200b\n", "tiger"]) == [None, None, "zoo"]
    assert tuned.predict(pandas.Series(["tiger", None, np.nan], name="a")) == ["zoo", None, None]
    assert tuned.predict(["tiger zebra", "?!"], threshold=0.9) == ["zoo", None]
    assert tuned.predict_proba([""]).tolist() == [[0.25] * 4]


def test_an_out_of_domain_text_gets_flatter_probabilities(tuned, monkeypatch):
    texts = ["tiger zebra", "please reset the tiger password on my email account"]
    in_domain, out_of_domain = tuned.predict_proba(texts).max(axis=1)
    monkeypatch.setattr(
        "spellvec.finetuning.ngrams.ngram_classifier.compute_centroid_similarity", lambda *_: 1
    )
    assert in_domain > 0.9
    assert out_of_domain < tuned.predict_proba(texts)[1].max() - 0.1


def test_predict_top_sorts_by_probability(tuned):
    (top,), (row,) = tuned.predict_top(["tiger"], 9), tuned.predict_proba(["tiger"])
    assert top == sorted(zip(tuned.labels, row.tolist(), strict=True), key=lambda pair: -pair[1])
    for invalid_options in ({"top_k": 0}, {"threshold": 50}, {"threshold": float("nan")}):
        with pytest.raises(SpellvecError, match="it must be"):
            tuned.predict_top(["tiger"], **invalid_options)


def test_the_predict_command(cli, model_directory, tuned):
    def run_predict(*options, input="tiger zebra\n\n?!\n"):
        lines = cli("predict", model_directory, *options, input=input).stdout.splitlines()
        return [line.split("\t") for line in lines]

    assert run_predict("--threshold", 0.9) == [["zoo"], [""], [""]]
    (first, p), (second, q) = tuned.predict_top(["tiger zebra"], 2)[0]
    assert run_predict("-k", 2, "--probabilities")[:2] == [
        [first, f"{p:.4f}", second, f"{q:.4f}"],
        [""],
    ]
    labeled = "__label__music __label__piano tiger zebra\n"
    assert run_predict("--probabilities", input=labeled) == [["zoo", f"{p:.4f}"]]


@pytest.mark.parametrize("form", ["frame", "arrow", "records", "iterators", "csv", "fastText"])
def test_all_input_formats_give_the_same_model(fit, rows, tuned, tmp_path, form):
    frame, path = pandas.DataFrame(rows), tmp_path / "rows"
    lines = (f"__label__{label} {text}\n" for text, label in zip(*rows.values(), strict=True))
    path.write_text(frame.to_csv() if form == "csv" else "".join(lines), "utf-8")
    in_memory = {
        "frame": frame.astype({"label": "category"}).set_index(frame.index[::-1]),
        "arrow": pyarrow.table(rows),
        "records": frame.to_dict("records"),
        "iterators": {"text": iter(rows["text"]), "label": np.array(rows["label"])},
    }
    assert fit(in_memory.get(form, path), threads=1).fingerprint == tuned.fingerprint


@pytest.mark.parametrize("labels", [[10, 2], [True, False], ["10", "2"]], ids=str)
def test_labels_keep_their_type(fit, tmp_path, labels):
    data = {"text": ["tiger", "river"], "label": labels}
    fit(data, valid=data, output=tmp_path / "m")
    saved = spellvec.load(tmp_path / "m")
    assert repr(saved.predict(data["text"])) == repr(labels)
    assert saved.labels == sorted(labels)
    assert saved.provenance.report["held_out"]["accuracy"] == 1


def test_multilabel_classification(fit, rows, cli, tmp_path):
    texts, labels = rows.values()
    data = {
        "text": [*texts, *map(" ".join, pairwise(texts)), "the"],
        "labels": [*([label] for label in labels), *map(set, pairwise(labels)), []],
    }
    classifier = fit(data, output=tmp_path / "m")
    assert classifier.provenance.report["held_out"]["micro_f1"] > 0.9
    predicted = classifier.predict(["tiger zebra violin piano", "river ocean", "the", ""])
    assert list(map(sorted, predicted)) == [["music", "zoo"], ["sea"], [], []]
    output = cli("predict", tmp_path / "m", input="tiger zebra violin piano\n").stdout
    assert output == "\t".join(predicted[0]) + "\n"


def test_many_labels_and_rows_without_text_vectors(fit, monkeypatch):
    monkeypatch.setattr(classifier_training, "_MAX_EMBEDDED_WORDS", 100)
    monkeypatch.setattr(classifier_training, "_MAX_SPARSE_WEIGHTS", 5000)
    monkeypatch.setattr("spellvec.finetuning.ngrams.ngram_features._MAX_PAIRS", 100)
    labels = list(range(40)) * 150
    data = {"text": [f"row{row} code{n * 37}x" for row, n in enumerate(labels)], "label": labels}
    one = fit(data, threads=1)
    monkeypatch.setattr(classifier_training, "_MIN_CHARACTERS_TO_COMPILE", 0)
    two = fit(data, threads=2)
    assert one.predict([f"code{n * 37}x" for n in range(40)]) == list(range(40))
    assert one.fingerprint == two.fingerprint


def test_word_order_and_ideographs_are_features(table_model):
    texts = ["tiger eats zebra", "zebra eats tiger", "我喜欢这个", "我讨厌这个"]
    data = {"text": [f"{text} {n}" for n in (1, 2) for text in texts], "label": [0, 1, 2, 3] * 2}
    tuned = spellvec.finetune(table_model, data, quiet=True)
    assert tuned.predict([*texts[:2], "很喜欢", "真讨厌"]) == [0, 1, 2, 3]


@pytest.mark.parametrize("first_letter", "กກកကぁァа")
def test_a_script_that_the_model_lacks_scores_as_character_tfidf_does(fit, tmp_path, first_letter):
    rng = random.Random(0)
    letters = [c for c in map(chr, range(ord(first_letter), ord(first_letter) + 30)) if c.isalpha()]
    words = ["".join(rng.choices(letters, k=4)) for _ in range(240)]
    labels = [0, 1, 2, 3] * 150
    texts = [
        "".join(rng.sample(rng.choices(words, k=8) + rng.choices(words[label:60:4], k=2), 10))
        for label in labels
    ]
    fit({"text": texts[:200], "label": labels[:200]}, output=tmp_path / "model")
    predicted = spellvec.load(tmp_path / "model").predict(texts[200:])
    tfidf = make_pipeline(TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5)), LinearSVC())
    expected = tfidf.fit(texts[:200], labels[:200]).score(texts[200:], labels[200:])
    assert metrics.accuracy_score(labels[200:], predicted) > expected - 0.025


def test_off_topic_texts_get_low_probabilities_with_three_labels(fit):
    templates = ["I need help with my {}", "what about the {}?", "there is a problem with my {}"]
    subjects = {
        "billing": ["invoice", "payment", "refund", "bill", "credit card charge"],
        "shipping": ["delivery", "parcel", "shipment", "package", "courier"],
        "access": ["password", "login", "username", "account sign in", "passcode"],
    }
    examples = [
        (t.format(s), label) for label in subjects for s in subjects[label] for t in templates
    ]
    classifier = fit(dict(zip(["text", "label"], zip(*examples, strict=True), strict=True)))
    off_topic = [
        "Who painted the most expensive portrait?",
        "How much does an adult elephant cost to feed?",
        "Which river carries the most cargo ships?",
        "What is the secret name of the Roman god of doors?",
        "Сколько лет живут черепахи?",
    ]
    in_scope = ["help with my refund please", "the parcel is a problem", "I need my password"]
    probabilities = classifier.predict_proba(off_topic + in_scope)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-5)
    assert probabilities[:5].max() < 0.5
    assert classifier.predict(in_scope, threshold=0.9) == list(subjects)


def test_an_unseen_word_takes_the_features_of_a_near_synonym(fit):
    classifier = fit({"text": ["colour a", "colour b", "size a", "size b"], "label": [0, 0, 1, 1]})
    assert classifier._substitute_synonyms(["colours", "piano", "7"]) == ["colour", "piano", "7"]


def test_options_for_another_head_warn_or_raise(fit, rows):
    with pytest.warns(UserWarning, match="`learning_rate` has no effect"):
        fit(rows, learning_rate=0.1)
    with pytest.raises(SpellvecError, match="classifies single texts"):
        fit(rows | {"text_pair": rows["text"]}, head="ngrams")


def test_training_needs_no_torch_and_predicting_no_extra(rows, tmp_path):
    def run(blocked_modules, *arguments):
        program = f"import sys; sys.modules.update(dict.fromkeys({blocked_modules.split()}))\n"
        program += "from spellvec.cli.main import main; main()"
        command = [sys.executable, "-c", program, *arguments]
        return subprocess.run(command, input=b"giraffee\n", capture_output=True, check=True).stdout

    (tmp_path / "rows.json").write_text(json.dumps(pandas.DataFrame(rows).to_dict("records")))
    blocked_modules = "torch onnx sklearn pandas transformers"
    run(blocked_modules, "finetune", "en", tmp_path / "rows.json", "-o", tmp_path / "m")
    assert (
        run(f"{blocked_modules} numba rich threadpoolctl", "predict", tmp_path / "m").strip()
        == b"zoo"
    )


def test_solver_weights_match_liblinear(rows):
    _, factored = NgramVectorizer.fit(
        tokenize_for_classifier(rows["text"], Tokenizer()), np.arange(len(rows["text"]))
    )
    rng, count = np.random.default_rng(0), len(rows["text"])
    dense = rng.normal(size=(count, 3)).astype(np.float32) / 3
    signs = np.zeros((count, BLOCK_SIZE), np.int8)
    signs[:, 0] = np.where(np.array(rows["label"]) == "zoo", 1, -1)
    problem = SvmProblem(factored, dense, np.full(count, 0.5, np.float32))
    block = SvmBlock(problem, signs, 0)
    for _ in range(100):
        block.fit(np.arange(count), 1, rng)
    features = sparse.hstack([factored.words @ factored.ngrams + factored.pairs, dense]).toarray()
    svm = LinearSVC(C=0.5, fit_intercept=False, tol=1e-6).fit(features, signs[:, 0])
    np.testing.assert_allclose(block.weights[:, 0], svm.coef_[0], atol=1e-3)


def test_calibration_finds_the_true_logits():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(1, 5000, 4)).astype(np.float32)
    classes = (2 * scores[0] + rng.gumbel(size=(5000, 4))).argmax(axis=1)
    (factor,), _ = fit_calibration(scores, np.eye(4, dtype=bool)[classes], multilabel=False)
    assert factor == pytest.approx(2, abs=0.1)
    targets = 2 * scores[0] - 1 + rng.logistic(size=(5000, 4)) > 0
    (factor,), shift = fit_calibration(scores, targets, multilabel=True)
    assert (factor, shift) == pytest.approx((2, -1), abs=0.1)


def test_repeats_with_other_punctuation_do_not_inflate_the_held_out_score(fit, topics):
    rng = random.Random(0)
    words = [word for topic in topics for word in topic]
    originals = [(" ".join(rng.sample(words, 6)), rng.randrange(2)) for _ in range(150)]
    repeats = [(text + suffix, label) for text, label in originals for suffix in ("", "!", " ...")]
    texts, labels = zip(*repeats, strict=True)
    assert fit({"text": texts, "label": labels}).provenance.report["held_out"]["accuracy"] < 0.65


def test_metrics_match_scikit_learn():
    rng = np.random.default_rng(0)
    true, predicted = rng.integers(4, size=(2, 50)).tolist()
    expected = {
        "accuracy": metrics.accuracy_score(true, predicted),
        "macro_f1": metrics.f1_score(true, predicted, average="macro"),
        "matthews": metrics.matthews_corrcoef(true, predicted),
    }
    assert compute_metrics("classes", predicted, true) == pytest.approx(expected, abs=1e-4)
    true, predicted = rng.random((2, 50, 3)) < 0.5
    scores = compute_metrics(
        "multilabel", *([*map(np.flatnonzero, indicators)] for indicators in (predicted, true))
    )
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(true, predicted))
    for average in ("micro", "macro"):
        f1 = metrics.f1_score(true, predicted, average=average)
        assert scores[f"{average}_f1"] == pytest.approx(f1, abs=1e-4)


@pytest.mark.parametrize("batch_size", [1, 3, 1000])
def test_scorer_computes_the_product_of_the_training_features(rows, batch_size):
    texts = [*rows["text"], "", "zoo zoo zoo zoo", "qqqq", "banana bandana banana bandana"]
    tokens = tokenize_for_classifier(texts, Tokenizer())
    vectorizer, features = NgramVectorizer.fit(tokens, np.arange(len(texts)))
    shape = features.pairs.shape[1], 5
    weights = sparse.random_array(shape, density=0.5, format="csr", dtype=np.float32, rng=0)
    scorer = NgramScorer(vectorizer, weights)
    results = [
        scorer.score(tokenize_for_classifier(batch, Tokenizer()), list, list)
        for batch in itertools.batched(texts, batch_size, strict=False)
    ]
    logits, coverage = map(np.concatenate, zip(*results, strict=True))
    expected = (features.words @ features.ngrams + features.pairs) @ weights
    np.testing.assert_allclose(logits, expected.toarray(), atol=1e-5)
    expected_coverage = features.words.power(2) @ features.ngrams.power(2).sum(axis=1)
    np.testing.assert_allclose(coverage, expected_coverage, atol=1e-5)
