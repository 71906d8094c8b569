"""Class weights and sample weights, whose product scales the loss of a training row."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from spellvec.core.arrays import Floats
from spellvec.errors import SpellvecError
from spellvec.finetuning.labeled_rows import LabeledRow, LabeledRows
from spellvec.finetuning.labels import align_label_spellings, get_label_text, parse_scores
from spellvec.finetuning.task import Task
from spellvec.tabular.frames import to_cell

_MAX_WEIGHT = 1e15
"""The product of two weights and a cost must fit a float32."""
_CLASS_WEIGHT_ITEM = re.compile(r"(.+?)=\s*([-+]?[\d.]+(?:[eE][-+]?\d+)?)\s*(?:,|$)")
ClassWeight = str | Mapping[Any, float]


def parse_sample_weights(rows: LabeledRows, decimal: str | None) -> Floats | None:
    """Return the (rows,) validated `rows.weights`, if any. `decimal` is as for `parse_scores`."""
    if rows.weights is None:
        return None
    if len(rows.weights) != len(rows):
        raise SpellvecError(
            f"`sample_weight` has {len(rows.weights):,} values, and {rows.name} has "
            f"{len(rows):,} rows. Pass one weight for each row."
        )
    if set(map(type, rows.weights)) <= {int, float, bool}:
        weights = np.array(rows.weights, float)
    else:
        distinct_rows, cell_ids = dataclasses.replace(rows, labels=rows.weights).group_by_label()
        weights = np.take(parse_scores(distinct_rows, decimal, rows.separator, "weight"), cell_ids)
    for row in np.flatnonzero(~((weights >= 0) & (weights <= _MAX_WEIGHT))):
        raise SpellvecError(
            f"{rows.locate_row(int(row))} has {weights[row]:g} for its weight; expected a number "
            f"from 0 to {_MAX_WEIGHT:g}. Fix or remove it."
        )
    return weights.astype(np.float32)


def compute_row_weights(
    task: Task, labels: list[Any], sample_weights: Floats | None, class_weight: ClassWeight
) -> Floats:
    """Return the (rows,) products of `sample_weights` and the class weights of `labels`.

    As in scikit-learn, "balanced" gives each class the same total, and keeps the sum of all.
    """
    if task.kind != "classes":
        raise SpellvecError(
            "`class_weight` requires one class for each text, and this task is multilabel. Use "
            "`sample_weight` to weight its rows."
        )
    label_ids = {label: index for index, label in enumerate(task.labels)}
    class_ids = np.fromiter(map(label_ids.__getitem__, labels), np.intp)
    if class_weight == "balanced":
        totals = np.bincount(class_ids, sample_weights)
        weights = totals.sum() / np.count_nonzero(totals) / totals[class_ids]
    else:
        by_label = _parse_class_weight(class_weight, task.labels)
        weights = np.array([by_label.get(label, 1.0) for label in task.labels])[class_ids]
    return np.asarray(weights if sample_weights is None else weights * sample_weights, np.float32)


def extend_row_weights(weights: Floats | None, targets: sparse.csr_array) -> tuple[Floats, Floats]:
    """Return a weight for each row of the (rows, labels) `targets`, and each label's mean weight.

    The rows past the end of `weights` are the labels' names, which get those means.
    """
    if weights is None:
        return np.ones(targets.shape[0], np.float32), np.ones(targets.shape[1], np.float32)
    by_label = targets[: len(weights)].T
    means = (by_label @ weights.astype(float) / by_label.sum(axis=1).clip(1)).astype(np.float32)
    return np.append(weights, targets[len(weights) :] @ means).astype(np.float32), means


def format_class_weight(class_weight: Any) -> Any:
    """Return a mapping in the `LABEL=WEIGHT,...` form of the flag, and other values unchanged."""
    if not isinstance(class_weight, Mapping):
        return class_weight
    return ",".join(f"{_get_key_text(key)}={value}" for key, value in class_weight.items()) or None


def _get_key_text(key: Any) -> str:
    return get_label_text(LabeledRow("`class_weight`", [], to_cell(key)))


def _parse_class_weight(class_weight: ClassWeight, labels: list[str]) -> dict[str, float]:
    """Return the weights that a mapping or a `LABEL=WEIGHT,...` string assigns to `labels`."""
    if isinstance(class_weight, Mapping):
        items = list(class_weight.items())
    elif _CLASS_WEIGHT_ITEM.sub("", class_weight).strip():
        raise SpellvecError(
            f"`class_weight` is {class_weight!r:.60}; it must be balanced, or labels with their "
            "weights, such as spam=5,ham=0.5."
        )
    else:
        items = _CLASS_WEIGHT_ITEM.findall(class_weight)
    names = align_label_spellings([_get_key_text(key) for key, _ in items], labels)
    weights = {}
    for name, (_, value) in zip(names, items, strict=True):
        if name not in labels or name in weights:
            examples = ", ".join(f"{label!r:.40}" for label in labels[:10])
            raise SpellvecError(
                f"`class_weight` has {name!r:.40}{' twice' if name in weights else ''}; expected "
                f"distinct labels of the training rows, such as {examples}."
            )
        try:
            weights[name] = float(value)
        except TypeError, ValueError:
            weights[name] = np.nan
        if not 0 <= weights[name] <= _MAX_WEIGHT:
            raise SpellvecError(
                f"`class_weight` has {value!r:.40} for {name!r}; expected a number from 0 to "
                f"{_MAX_WEIGHT:g}."
            )
    return weights
