"""Grouping of repeated texts, the grouped held-out split, and row sampling."""

import itertools
import math
import string
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import regex
from scipy import sparse

from spellvec.core.arrays import Ints, compute_offsets
from spellvec.errors import SpellvecError
from spellvec.finetuning.examples import Example
from spellvec.finetuning.task import Task
from spellvec.text.sparse_features import build_count_matrix

HELD_OUT_FRACTION = 0.1
MAX_HELD_OUT_GROUPS = 2000
_MAX_GROUP_ROW_FRACTION = 0.1
_ASCII_LOWERCASE = bytes(range(256)).lower()
_ASCII_SEPARATORS = bytes(range(33)) + string.punctuation.encode() + b"\x7f"
_NON_ALPHANUMERIC = regex.compile(r"[^\p{L}\p{N}]+|[\u02b9-\u02bf\u0640]")
_MARKS = regex.compile(r"[\p{M}\uff9e\uff9f\u2122\u2120]+")


def group_texts(texts: Iterable[str]) -> Ints:
    """Return a group id for each text, numbered from 0 in order of first occurrence.

    Texts with the same letters and digits share a group: case, accents, character width,
    whitespace, punctuation and symbols are ignored. A text without letters or digits is compared
    by its symbols.
    """
    group_ids: dict[bytes, int] = defaultdict(itertools.count().__next__)
    return np.fromiter(map(group_ids.__getitem__, map(_compute_group_key, texts)), np.int32)


def _compute_group_key(text: str) -> bytes:
    """Return the case-folded letters and digits of `text` or, if it has none, its symbols."""
    if text.isascii():
        key = text.encode().translate(_ASCII_LOWERCASE, _ASCII_SEPARATORS)
    else:
        # Marks are removed first, because normalization is quadratic in a run of them.
        decomposed = unicodedata.normalize("NFKD", _MARKS.sub("", text))
        key = _NON_ALPHANUMERIC.sub("", decomposed.upper().casefold()).encode()
    return key or "".join(text.split()).encode("utf-8", "surrogatepass")


def select_folds(
    group_ids: Ints,
    targets: sparse.csr_array,
    rng: np.random.Generator,
    *,
    fold_size: int,
    fold_count: int = 1,
) -> list[Ints]:
    """Return the sorted row indices of up to `fold_count` disjoint, non-empty held-out folds.

    A fold has all rows of up to `fold_size` groups. It never has a label's last remaining group,
    nor a group that has over a tenth of the rows and over twice the mean row count.

    Args:
        group_ids: (rows,), from `group_texts`.
        targets: (rows, labels), nonzero where the row has the label.
    """
    row_counts = np.bincount(group_ids)
    row_indices, label_indices = targets.nonzero()
    group_labels = sparse.csr_array(
        (np.ones(len(row_indices), bool), (group_ids[row_indices], label_indices)),
        shape=(len(row_counts), targets.shape[1]),
    )
    max_row_count = max(_MAX_GROUP_ROW_FRACTION * len(group_ids), 2 * row_counts.mean())
    candidates = iter(rng.permutation(np.flatnonzero(row_counts <= max_row_count)))
    folds: list[Ints] = []
    for _ in range(fold_count):
        remaining_counts = np.bincount(group_labels.indices, minlength=targets.shape[1])
        selected_groups: list[int] = []
        while len(selected_groups) < fold_size and (group := next(candidates, None)) is not None:
            start, stop = group_labels.indptr[group : group + 2]
            labels = group_labels.indices[start:stop]
            if (remaining_counts[labels] > 1).all():
                remaining_counts[labels] -= 1
                selected_groups.append(group)
        if selected_groups:
            folds.append(np.flatnonzero(np.isin(group_ids, selected_groups)))
    return folds


def select_held_out_rows(
    group_ids: Ints, labels: Sequence[Collection[str]], fraction: float, max_groups: int
) -> Ints:
    """Return the row indices of one fold of `fraction` of the groups, at most `max_groups`.

    `labels` has each row's labels. The result is deterministic, and leaves two groups to train on.
    """
    label_ids: dict[str, int] = defaultdict(itertools.count().__next__)
    columns = np.fromiter((label_ids[label] for row in labels for label in row), np.intp)
    targets = build_count_matrix(columns, compute_offsets(list(map(len, labels))), len(label_ids))
    group_count = int(group_ids.max()) + 1
    fold_size = min(math.ceil(fraction * group_count), max_groups, group_count - 2)
    folds = select_folds(group_ids, targets, np.random.default_rng(0), fold_size=fold_size)
    return folds[0] if folds else np.zeros(0, np.intp)


def split_held_out(task: Task, shuffled: list[Example]) -> tuple[list[Example], list[Example]]:
    """Split into training examples and held-out ones, which have each group once per label."""
    group_ids = group_texts(map(_join_texts, shuffled))
    labels = [_get_labels(task, example) for example in shuffled]
    indices = select_held_out_rows(group_ids, labels, HELD_OUT_FRACTION, MAX_HELD_OUT_GROUPS)
    held_out = {(group_ids[i], repr(shuffled[i].label)): shuffled[i] for i in indices}
    training = [shuffled[i] for i in np.delete(np.arange(len(shuffled)), indices)]
    return training, list(held_out.values())


def sample_examples(task: Task, shuffled: list[Example], size: int | None) -> list[Example]:
    """Return `size` of the `shuffled` examples, which include every class or tag; all for None."""
    if size is None:
        return shuffled
    return [shuffled[index] for index in select_sample_rows(task, shuffled, size)]


def select_sample_rows(task: Task, shuffled: list[Example], size: int) -> list[int]:
    """Return the sorted indices of `size` of the `shuffled` examples, with every class or tag."""
    seen_labels: set[str] = set()
    selected = set()
    for index, example in enumerate(shuffled):
        if new_labels := _get_labels(task, example) - seen_labels:
            seen_labels |= new_labels
            selected.add(index)
    if len(selected) > size:
        raise SpellvecError(
            f"`rows` is {size:,}, but including each of the {len(seen_labels):,} labels takes "
            f"{len(selected):,} rows. Pass at least that number."
        )
    others = [index for index in range(len(shuffled)) if index not in selected]
    return sorted([*selected, *others[: size - len(selected)]])


def _join_texts(example: Example) -> str:
    return " ".join(text if isinstance(text, str) else " ".join(text) for text in example.texts)


def _get_labels(task: Task, example: Example) -> set[str]:
    """Return the set of classes or tags of `example`; empty for regression."""
    if task.kind == "scores":
        return set()
    return {example.label} if task.kind == "classes" else set(example.label)
