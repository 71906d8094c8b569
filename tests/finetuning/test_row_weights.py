"""Class weights and sample weights."""

import random

import numpy as np
import pandas
import pytest
from sklearn.base import clone
from sklearn.utils.class_weight import compute_sample_weight

import spellvec
from spellvec import SpellvecError
from spellvec.finetuning.ngrams.calibration import fit_calibration
from spellvec.integrations.sklearn import TextClassifier

ROW_COUNT = 400


@pytest.fixture(scope="module")
def rows(topics):
    """Texts of two topics. The class "rare" has a fifth of the second, and "common" the rest."""
    rng = random.Random(0)
    texts = [" ".join(rng.choices(topics[n % 2], k=6)) for n in range(ROW_COUNT)]
    return {"text": texts, "label": ["rare" if n % 10 == 1 else "common" for n in range(ROW_COUNT)]}


@pytest.fixture(scope="module")
def fit(table_model):
    return lambda data, **options: spellvec.finetune(table_model, data, quiet=True, **options)


@pytest.fixture(scope="module")
def new_texts(topics):
    rng = random.Random(1)
    return [" ".join(rng.choices(topics[1], k=6)) for _ in range(100)]


@pytest.mark.parametrize(
    ("class_weight", "probability"),
    [(None, 1 / 5), ("balanced", 9 / 13), ({"rare": 36}, 9 / 10), ("common=0.25", 1 / 2)],
)
def test_probabilities_follow_the_weighted_rows(fit, rows, new_texts, class_weight, probability):
    probabilities = fit(rows, class_weight=class_weight).predict_proba(new_texts)
    assert probabilities[:, 1].mean() == pytest.approx(probability, abs=0.15)


def test_sample_weights_raise_a_multilabel_probability(fit, rows, new_texts):
    data = rows | {"label": [[label] for label in rows["label"]]}
    weights = [16 if label == "rare" else 1 for label in rows["label"]]
    tuned = fit(data, task="multilabel", sample_weight=weights)
    unweighted = fit(data, task="multilabel").predict_proba(new_texts)[:, 1].mean()
    assert tuned.predict_proba(new_texts)[:, 1].mean() > unweighted + 0.15


def test_the_calibrated_shift_gives_the_weighted_odds():
    targets = (np.arange(1000) % 10 == 0)[:, None]
    scores, weights = np.zeros((1, 1000, 1), "f4"), np.where(targets[:, 0], 36, 1).astype("f4")
    _, shift = fit_calibration(scores, targets, multilabel=True, weights=weights)
    assert np.exp(shift) == pytest.approx(4, rel=0.05)


def test_weights_of_one_change_nothing(fit, rows):
    weighted = fit(rows, class_weight={"rare": 1}, sample_weight=np.ones(ROW_COUNT))
    assert weighted.fingerprint == fit(rows).fingerprint


def test_a_weight_of_zero_removes_the_row(fit, rows):
    data = {"text": ["secret"] * 2 + rows["text"], "label": ["rare"] * 2 + rows["label"]}
    assert fit(data, sample_weight=[0, 0] + [1] * ROW_COUNT).fingerprint == fit(rows).fingerprint


def test_a_class_with_a_weight_of_zero_is_not_predicted(fit, rows, new_texts):
    data = {"text": rows["text"] + new_texts, "label": rows["label"] + ["zebra"] * 100}
    tuned = fit(data, class_weight={"zebra": 0})
    assert tuned.labels == ["common", "rare", "zebra"]
    assert "zebra" not in tuned.predict([*new_texts, "zebra"])


def test_balanced_is_computed_as_in_scikit_learn(fit, rows):
    weights = compute_sample_weight("balanced", rows["label"])
    expected = fit(rows, sample_weight=weights).fingerprint
    assert fit(rows, class_weight="balanced").fingerprint == expected


def test_a_column_of_a_file_equals_an_array_when_rows_are_sampled(fit, rows, tmp_path, new_texts):
    weights = [30.5 if label == "rare" else 0.5 for label in rows["label"]]
    frame = pandas.DataFrame(rows | {"Weight": weights})
    frame.to_csv(tmp_path / "rows.csv", sep=";", decimal=",", index=False)
    tuned = fit(tmp_path / "rows.csv", sample_weight="weight", rows=200, valid=rows)
    assert tuned.fingerprint == fit(rows, sample_weight=frame["Weight"], rows=200).fingerprint
    assert tuned.predict(new_texts).count("rare") > 90


@pytest.mark.parametrize("classes", [(False, True), (3, 12), ("a=1, b", "c")])
def test_class_weight_keys_are_the_labels_as_passed(fit, rows, classes):
    data = rows | {"label": [classes[label == "rare"] for label in rows["label"]]}
    weights = [1 if label == "rare" else 0.25 for label in rows["label"]]
    tuned = fit(data, class_weight={classes[0]: 0.25}, task="classes")
    assert tuned.fingerprint == fit(data, sample_weight=weights, task="classes").fingerprint


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"class_weight": "balance"}, "must be balanced, or labels with their weights"),
        ({"class_weight": {"rar": 2}}, "has 'rar'; expected distinct labels"),
        ({"class_weight": "rare=2,rare=3"}, "has 'rare' twice"),
        ({"class_weight": "rare=-2"}, "has '-2' for 'rare'; expected a number from 0"),
        ({"class_weight": {"rare": 0}}, "Fewer than two labels have a weight above zero"),
        ({"class_weight": "balanced", "task": "multilabel"}, "this task is multilabel"),
        ({"class_weight": "balanced", "head": "linear"}, "`class_weight` requires `head="),
        ({"sample_weight": [1] * ROW_COUNT, "head": "lstm"}, "`sample_weight` requires `head="),
        ({"sample_weight": [1, 2]}, "has 2 values, and the data has 400 rows"),
        ({"sample_weight": [1, -1] * 200}, "Row 1 .* has -1 for its weight"),
        ({"sample_weight": [1, np.nan] * 200}, "Row 1 .* for its weight; expected a number"),
        ({"sample_weight": "importance"}, "has no column 'importance'"),
        ({"sample_weight": "label"}, "is both the weights and"),
    ],
)
def test_invalid_weights_are_refused(fit, rows, options, message):
    with pytest.raises(SpellvecError, match=message):
        fit(rows, **options)


def test_the_estimator_multiplies_both_weights(table_model, rows, new_texts):
    y = np.array([label == "rare" for label in rows["label"]], float)
    estimator = clone(TextClassifier(table_model, class_weight={1: 8}))
    estimator.fit(rows["text"], y, sample_weight=1 + 3 * y)
    expected = TextClassifier(table_model).fit(rows["text"], y, sample_weight=1 + 31 * y)
    assert estimator.model_.fingerprint == expected.model_.fingerprint
    assert estimator.predict(new_texts).mean() > 0.9
