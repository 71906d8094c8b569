"""Where a model fails on held-out rows: per-class metrics, confusions and threshold coverage.

The results contain counts and training labels, and no other content of a row.
"""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from spellvec.core.arrays import Floats
from spellvec.finetuning.examples import Examples
from spellvec.finetuning.metrics import compute_metrics
from spellvec.finetuning.predictor import Predictor, compute_probabilities, rank_labels
from spellvec.finetuning.task import Task

_THRESHOLDS = (0.3, 0.5, 0.7, 0.8, 0.9, 0.95)
_LOW_RECALL = 0.5
_MAX_CONFUSION_COUNT = 100
_MAX_PRINTED_CLASS_COUNT = 12
_MAX_PRINTED_ITEM_COUNT = 5
_MAX_LABEL_WIDTH = 48

Record = dict[str, Any]
TopLabels = Sequence[Sequence[tuple[str, float]]]
"""Each row's best class, or its labels that reach `_THRESHOLDS[0]`, with their probabilities."""


def evaluate_predictor(model: Predictor, held_out: Examples, training_labels: list[Any]) -> Record:
    """Return the entries of `provenance.report` for the predictions of `model` on `held_out`."""
    kind, to_name = model.task.kind, dict(zip(model.labels, model.task.labels, strict=True))
    inputs = (example.texts[0] if kind == "tags" else example.texts for example in held_out)
    if model.task.is_classification:
        rows = model.predict_top(inputs, threshold=_THRESHOLDS[0] if kind == "multilabel" else None)
        top_labels = [[(to_name[label], probability) for label, probability in row] for row in rows]
        return analyze_top_labels(model, top_labels, held_out.labels, training_labels)
    predicted: list[Any] = model.predict(inputs)
    if kind == "scores":
        return {"held_out": compute_metrics(kind, predicted, held_out.labels)}
    predicted = [list(map(to_name.get, tags)) for tags in predicted]
    return _analyze_predictions(model, predicted, held_out.labels, training_labels)


def compute_top_labels(task: Task, logits: Floats, in_scope: Floats) -> TopLabels:
    """Rank the (rows, labels) `logits`, with the (rows, 1) probabilities of being `in_scope`."""
    probabilities = compute_probabilities(task, logits)
    threshold = _THRESHOLDS[0] if task.kind == "multilabel" else None
    ranked = rank_labels(task, probabilities, None, threshold)
    probabilities = in_scope * probabilities + (1 - in_scope) / task.output_count
    return [
        [(task.labels[index], float(row[index])) for index in indices]
        for row, indices in zip(probabilities, ranked, strict=True)
    ]


def analyze_top_labels(
    model: Predictor, top_labels: TopLabels, expected: list[Any], training_labels: list[Any]
) -> Record:
    """Return the entries of `provenance.report` for a classifier's `top_labels`."""
    predicted: list[Any]
    if is_multilabel := model.task.kind == "multilabel":
        predicted = [
            [name for name, probability in row if probability >= 0.5] for row in top_labels
        ]
    else:
        predicted = [row[0][0] if row else None for row in top_labels]
    report = _analyze_predictions(model, predicted, expected, training_labels)
    if expected:
        label_sets = expected if is_multilabel else list(zip(expected))
        report["thresholds"] = list(_evaluate_thresholds(top_labels, label_sets, is_multilabel))
    return report


def _analyze_predictions(
    model: Predictor, predicted: list[Any], expected: list[Any], training_labels: list[Any]
) -> Record:
    """Return "held_out" and, if there are rows, "classes" and (unless multilabel) "confusions"."""
    kind, to_label = model.task.kind, dict(zip(model.task.labels, model.labels, strict=True))
    report: Record = {"held_out": compute_metrics(kind, predicted, expected)}
    if not expected:
        return report

    def flatten_labels(rows: Iterable[Any]) -> Iterable[Any]:
        return rows if kind == "classes" else itertools.chain.from_iterable(rows)

    if kind == "multilabel":
        rows = zip(predicted, expected, strict=True)
        hits = Counter(name for left, right in rows for name in left if name in right)
    else:
        # A label that was not trained becomes None, because it may be any text of a row.
        pairs = Counter(zip(flatten_labels(expected), flatten_labels(predicted), strict=True))
        hits = Counter({name: pairs[name, name] for name in to_label})
        errors: Counter[tuple[Any, Any]] = Counter()
        for (expected_name, predicted_name), count in pairs.items():
            if expected_name != predicted_name:
                errors[to_label.get(expected_name), to_label.get(predicted_name)] += count
        report["confusions"] = [
            {"expected": pair[0], "predicted": pair[1], "count": count}
            for pair, count in errors.most_common(_MAX_CONFUSION_COUNT)
        ]
    predicted_counts, support, training_counts = (
        Counter(flatten_labels(labels)) for labels in (predicted, expected, training_labels)
    )
    report["classes"] = [
        {
            "label": label,
            "precision": _compute_ratio(hits[name], predicted_counts[name]),
            "recall": _compute_ratio(hits[name], support[name]),
            "f1": _compute_ratio(2 * hits[name], predicted_counts[name] + support[name]),
            "support": support[name],
            "predicted": predicted_counts[name],
            "correct": hits[name],
            "training": training_counts[name],
        }
        for name, label in to_label.items()
    ]
    report["untrained_support"] = sum(support[name] for name in support.keys() - to_label.keys())
    return report


def _evaluate_thresholds(
    top_labels: TopLabels, expected: Sequence[Sequence[str]], is_multilabel: bool
) -> Iterator[Record]:
    """Yield, for each threshold, the fraction of rows that get a label and their accuracy."""
    row_ids = np.repeat(np.arange(len(expected)), list(map(len, top_labels)))
    probabilities = np.array([probability for row in top_labels for _, probability in row], "f4")
    rows = zip(top_labels, expected, strict=True)
    is_correct = np.array([name in names for row, names in rows for name, _ in row], bool)
    support = np.array(list(map(len, expected)))
    for threshold in _THRESHOLDS:
        is_predicted = probabilities >= threshold
        counts = np.bincount(row_ids[is_predicted], minlength=len(expected))
        hits = np.bincount(row_ids[is_predicted & is_correct], minlength=len(expected))
        is_routed, is_exact = counts > 0, (hits == counts) & (hits == support)
        record = {
            "threshold": threshold,
            "routed": _compute_ratio(is_routed.sum(), len(expected)),
            "accuracy": _compute_ratio((is_routed & is_exact).sum(), is_routed.sum()),
        }
        if is_multilabel:
            record["precision"] = _compute_ratio(hits.sum(), counts.sum())
            record["recall"] = _compute_ratio(hits.sum(), support.sum())
        yield record


def _compute_ratio(numerator: Any, denominator: Any) -> float | None:
    return round(float(numerator / denominator), 4) if denominator else None


def format_error_analysis(report: Mapping[str, Any]) -> Iterator[str]:
    """Yield the lines that summarize the "classes", "confusions" and "thresholds" of `report`."""
    if not (classes := report.get("classes")):
        return
    scored = sorted((row for row in classes if row["f1"] is not None), key=_compute_smoothed_f1)
    worst = sorted(scored[:_MAX_PRINTED_CLASS_COUNT], key=lambda row: row["f1"])
    title = "class" if len(worst) == len(scored) else f"worst {len(worst)} of {len(classes):,}"
    columns = ["precision", "recall", "support", "training"]
    yield from _format_table(title, [_format_label(row["label"]) for row in worst], worst, columns)
    if confusions := report.get("confusions", [])[:_MAX_PRINTED_ITEM_COUNT]:
        names = [
            f"{_format_label(row['expected'], '(untrained label)')} -> "
            f"{_format_label(row['predicted'], '(abstained)')}"
            for row in confusions
        ]
        yield from _format_table("expected -> predicted", names, confusions, ["count"])
    if thresholds := report.get("thresholds"):
        names = [str(row["threshold"]) for row in thresholds]
        yield from _format_table("threshold", names, thresholds, list(thresholds[0])[1:])
    yield ""
    yield from _format_notes(scored, classes, report["untrained_support"])


def _compute_smoothed_f1(row: Record) -> float:
    """Return F1 with one more true positive, so that 1 correct of 17 ranks below 0 of 1."""
    return float(2 * (row["correct"] + 1) / (row["predicted"] + row["support"] + 2))


def _format_notes(scored: list[Record], classes: list[Record], untrained: int) -> Iterator[str]:
    """Yield a line for each of low recall, classes without support, and `untrained` labels."""
    if low_recall := [
        f"{_format_label(row['label'])} ({row['correct']:,} of {row['support']:,})"
        for row in scored
        if row["correct"] < _LOW_RECALL * row["support"]
    ]:
        yield (
            f"note: recall is below {_LOW_RECALL} for {_join_items(low_recall)}. Check their "
            "labels, add examples, or weight them higher."
        )
    if unscored := [_format_label(row["label"]) for row in classes if not row["support"]]:
        yield f"note: recall is unknown for {_join_items(unscored)}: no held-out row has the label."
    if untrained:
        yield f"note: no training row has {untrained:,} of the held-out labels; each is an error."


def _join_items(items: list[str]) -> str:
    omitted_count = len(items) - _MAX_PRINTED_ITEM_COUNT
    suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
    return ", ".join(items[:_MAX_PRINTED_ITEM_COUNT]) + suffix


def _format_label(label: Any, missing: str = "") -> str:
    """Return `label` shortened, with its control characters escaped; `missing` for None."""
    text = missing if label is None else str(label)
    text = text if text.isprintable() else repr(text)
    return text if len(text) <= _MAX_LABEL_WIDTH else text[: _MAX_LABEL_WIDTH - 3] + "..."


def _format_table(
    title: str, names: list[str], records: list[Record], columns: list[str]
) -> Iterator[str]:
    """Yield an empty line, a header, and a line with the `columns` of each of `records`."""
    width = max(map(len, [title, *names]))
    yield ""
    yield title.ljust(width) + "".join(f"{column:>11}" for column in columns)
    for name, record in zip(names, records, strict=True):
        yield name.ljust(width) + "".join(f"{_format_value(record[key]):>11}" for key in columns)


def _format_value(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}" if isinstance(value, float) else f"{value:,}"
