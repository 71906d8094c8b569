"""The report of where a fine-tuned model fails."""

import json
import random

import numpy as np
import pytest
from sklearn import metrics

import spellvec
from spellvec.finetuning.error_analysis import format_error_analysis

OPTIONS = {"quiet": True, "threads": 1, "device": "cpu"}


@pytest.fixture(scope="module")
def sample_rows(topics):
    def sample(row_count, seed):
        """Return texts of three topics, of which 1 in 5 has a random label."""
        rng = random.Random(seed)
        topic_ids = rng.choices(range(3), k=row_count)
        texts = [" ".join(rng.choices(topics[n], k=rng.randrange(1, 5))) for n in topic_ids]
        labels = [rng.randrange(3) if rng.random() < 0.2 else n for n in topic_ids]
        return {"text": texts, "label": labels}

    return sample


@pytest.mark.parametrize("head", ["ngrams", "linear"])
def test_the_report_agrees_with_predict_on_valid(table_model, sample_rows, head, tmp_path):
    valid = sample_rows(90, 1)
    options = OPTIONS | {"valid": valid, "head": head, "output": tmp_path / "model"}
    tuned = spellvec.finetune(table_model, sample_rows(150, 0), **options)
    report = spellvec.load(tmp_path / "model").provenance.report
    predicted, expected = tuned.predict(valid["text"]), np.array(valid["label"])
    assert list(report["held_out"]) == ["accuracy", "macro_f1", "matthews"]
    assert [row["label"] for row in report["classes"]] == [0, 1, 2]
    columns = metrics.precision_recall_fscore_support(
        expected, predicted, average=None, zero_division=0
    )
    for key, column in zip(["precision", "recall", "f1", "support"], columns, strict=True):
        assert [row[key] or 0 for row in report["classes"]] == pytest.approx(column, abs=1e-4)
    matrix = metrics.confusion_matrix(expected, predicted) * (1 - np.eye(3))
    counts = [row["count"] for row in report["confusions"]]
    assert counts == sorted(matrix[matrix > 0], reverse=True)
    assert counts == [matrix[row["expected"], row["predicted"]] for row in report["confusions"]]
    for row in report["thresholds"]:
        labels = tuned.predict(valid["text"], threshold=row["threshold"])
        hits = [a == b for a, b in zip(labels, expected, strict=True) if a is not None]
        assert row["routed"] == pytest.approx(len(hits) / 90, abs=1e-4)
        assert row["accuracy"] == (pytest.approx(np.mean(hits), abs=1e-4) if hits else None)


@pytest.mark.parametrize("head", ["ngrams", "linear"])
def test_without_valid_the_report_is_on_the_rows_of_held_out(table_model, sample_rows, head):
    tuned = spellvec.finetune(table_model, sample_rows(150, 0), head=head, **OPTIONS)
    report = tuned.provenance.report
    correct, support = (sum(row[k] for row in report["classes"]) for k in ("correct", "support"))
    assert report["held_out"]["accuracy"] == round(correct / support, 4)
    assert sum(row["count"] for row in report["confusions"]) == support - correct


def test_multilabel_thresholds_agree_with_predict(table_model, sample_rows):
    train, valid = sample_rows(150, 0), sample_rows(60, 1)
    for rows in (train, valid):
        rows["label"] = [[n, 3] if n else [n] for n in rows["label"]]
    tuned = spellvec.finetune(table_model, train, valid=valid, task="multilabel", **OPTIONS)
    report = tuned.provenance.report
    assert "confusions" not in report
    assert report["classes"][3]["support"] == sum(len(row) == 2 for row in valid["label"])
    for row in report["thresholds"][:3]:
        labels = tuned.predict(valid["text"], threshold=row["threshold"])
        pairs = [(set(a), set(b)) for a, b in zip(labels, valid["label"], strict=True) if a]
        hit_count = sum(len(a & b) for a, b in pairs)
        assert row["accuracy"] == round(sum(a == b for a, b in pairs) / len(pairs), 4)
        assert row["precision"] == round(hit_count / sum(map(len, labels)), 4)
        assert row["recall"] == round(hit_count / sum(map(len, valid["label"])), 4)


def test_tags_are_counted_by_word(table_model, topics):
    rows = {"tokens": [[topics[0][0], topics[1][0], topics[1][1]]] * 4, "tags": [list("ABB")] * 4}
    tuned = spellvec.finetune(table_model, rows, valid=rows, head="linear", task="tags", **OPTIONS)
    assert [row["support"] for row in tuned.provenance.report["classes"]] == [4, 8]


def test_the_command_names_failing_classes_and_stores_no_text(cli, table_model, topics, tmp_path):
    names = ["sea", "music", "mo\x1bney"]
    train = [
        f"{word} the,{name}"
        for name, words in zip(names, topics[:3], strict=True)
        for word in words
    ]
    valid = [f"{topics[0][0]} the,music"] * 3 + [f"{topics[0][1]},sea", ",sea", "zq,Jane Roe"]
    for name, lines in (("train.csv", train), ("valid.csv", valid)):
        (tmp_path / name).write_text("\n".join(["text,label", *lines]))
    table_model.save(tmp_path / "base")
    paths = [tmp_path / "base", tmp_path / "train.csv", "--valid", tmp_path / "valid.csv"]
    result = cli("finetune", *paths, "-o", tmp_path / "model")
    measures = [line.split("\t")[0] for line in result.stdout.splitlines()]
    assert measures == ["accuracy", "macro_f1", "matthews"]
    printed = " ".join(result.stderr.split())
    assert "music -> sea 3" in printed
    assert "sea -> (abstained) 1" in printed
    assert "recall is below 0.5 for music (0 of 3)." in printed
    assert r"recall is unknown for 'mo\x1bney'" in printed
    assert "no training row has 1 of the held-out labels" in printed
    report = json.dumps(spellvec.load(tmp_path / "model").provenance.report)
    assert "Jane" not in report
    assert topics[0][0] not in report


def test_of_many_classes_the_worst_are_printed():
    def build_record(label, correct, support):
        counts = {"correct": correct, "predicted": correct, "support": support, "training": 9}
        ratios = {"precision": 1.0, "recall": correct / support}
        return {"label": label, "f1": 2 * correct / (correct + support), **counts, **ratios}

    classes = [build_record(f"rare{n}", 0, 1) for n in range(20)]
    classes += [build_record("good", 50, 50), build_record("bad", 1, 17)]
    printed = "\n".join(format_error_analysis({"classes": classes, "untrained_support": 0}))
    assert "worst 12 of 22" in printed
    assert "good" not in printed
    assert "below 0.5 for bad (1 of 17), rare0 (0 of 1)" in printed
    assert "and 16 more" in printed
