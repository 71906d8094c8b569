"""The dataset types of the task `texts`, and the reader of prepared datasets in JSON."""

import dataclasses
import json
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from spellvec.errors import SpellvecError
from spellvec.evaluation.rated_pairs import MIN_PAIR_COUNT
from spellvec.finetuning.labeled_rows import LabeledRow
from spellvec.finetuning.labels import parse_classes, validate_distinct_labels
from spellvec.io.streams import read_text

MAX_TEXT_COUNT = 100_000
_OPTIONAL_KEYS = ("noisy", "out_of_scope")
_TABLE_REMEDY = "pass a table as `labelled`, `text_pairs` or `matches`"


@dataclasses.dataclass(frozen=True)
class SimilarityDataset:
    """Pairs of texts with human similarity ratings."""

    left: list[str]
    right: list[str]
    scores: list[float]
    noisy: list[str] = dataclasses.field(default_factory=list)
    """The texts of `right`, with typos."""


@dataclasses.dataclass(frozen=True)
class ClassificationDataset:
    """The training and test splits of a single-label classification task."""

    train: list[str]
    train_labels: list[str]
    test: list[str]
    test_labels: list[str]
    noisy: list[str] = dataclasses.field(default_factory=list)
    """The texts of `test`, with typos."""
    out_of_scope: list[str] = dataclasses.field(default_factory=list)
    """Texts to which no label applies."""


@dataclasses.dataclass(frozen=True)
class MatchingDataset:
    """Queries to match against a catalog of texts."""

    catalog: list[str]
    queries: list[str]
    answers: list[list[int]]
    """For each query, the indices in `catalog` of its correct matches."""
    gains: list[list[float]] | None = None
    """The positive relevance of each of `answers`, if the texts are graded."""


TextDataset = SimilarityDataset | ClassificationDataset | list[MatchingDataset]


def read_prepared_datasets(path: Path) -> dict[str, TextDataset]:
    """Read the JSON file `path`, or all JSON files of that directory, keyed by file stem."""
    if not path.exists():
        raise SpellvecError(f"{path} does not exist. `sets` must be a JSON file or a directory.")
    files = sorted(path.glob("[!.]*.json")) if path.is_dir() else [path]
    if not files:
        raise SpellvecError(
            f"{path} contains no .json file. Pass prepared datasets as `sets`, or {_TABLE_REMEDY}."
        )
    datasets: dict[str, TextDataset] = {}
    for file in files:
        name = file.stem.removeprefix("match-")
        datasets[file.name if name in datasets else name] = _read_dataset(file)
    return datasets


def build_classification_dataset(
    path: Path, train: list[LabeledRow], test: list[LabeledRow]
) -> ClassificationDataset:
    """Parse and validate the raw labels of single-text rows. Error messages name `path`."""
    labels = parse_classes([*train, *test], verbatim=True)
    validate_distinct_labels(str(path), sorted(set(labels)))
    train_labels, test_labels = labels[: len(train)], labels[len(train) :]
    if len(set(train_labels)) < 2:
        raise SpellvecError(f"{path} has fewer than two training labels. Add texts of another one.")
    if not set(train_labels) & set(test_labels):
        raise SpellvecError(
            f"{path} has no test text whose label occurs in training. Provide several texts per "
            "label, and spell each label consistently."
        )
    train_texts, test_texts = ([row.texts[0] for row in rows] for rows in (train, test))
    return ClassificationDataset(train_texts, train_labels, test_texts, test_labels)


def _read_dataset(path: Path) -> TextDataset:
    """Read one JSON file, and infer the type of its dataset from its keys."""
    try:
        content = json.loads("".join(read_text(path)))
    except (ValueError, RecursionError) as error:
        message = f"{path} is not JSON ({error}). Correct it, or {_TABLE_REMEDY}."
        raise SpellvecError(message) from None
    objects = content if isinstance(content, list) else [content]
    if objects and all(isinstance(item, dict) and "catalogue" in item for item in objects):
        return [_parse_matching(path, item) for item in objects]
    if isinstance(content, dict) and "train" in content:
        return _parse_classification(path, content)
    if isinstance(content, dict) and "left" in content:
        return _parse_similarity(path, content)
    raise SpellvecError(
        f"{path} is not a text dataset: it has none of the keys 'train', 'left' and 'catalogue'. "
        f"Move it elsewhere, or {_TABLE_REMEDY}."
    )


class _ListReader:
    """Validates and returns the lists of a JSON object. Lists outside `keys` are rejected."""

    def __init__(self, path: Path, content: dict[str, Any], keys: Sequence[str]) -> None:
        self._path, self._content = path, content
        for key, value in content.items():
            if key not in keys and isinstance(value, list):
                raise SpellvecError(f"{path} has a list {key!r:.40}; expected {', '.join(keys)}.")

    def get_list(
        self, key: str, expected: str, is_valid: Callable[[Any], bool], parallel_key: str = ""
    ) -> list[Any]:
        """Return the non-empty list at `key`, or [] if an optional key is absent.

        Args:
            key: The JSON key.
            expected: The description of a valid item, for error messages.
            is_valid: The predicate that every item must satisfy.
            parallel_key: The key of an already validated list that must have the same length.
        """
        path, items = self._path, self._content.get(key)
        if not items and key in _OPTIONAL_KEYS:
            return []
        if not items or not isinstance(items, list):
            raise SpellvecError(f"{path} needs a list {key!r}, with {expected} for each item.")
        prefix = f"{path} has {len(items):,} items in {key!r}"
        if len(items) > MAX_TEXT_COUNT:
            raise SpellvecError(f"{prefix}, and the limit is {MAX_TEXT_COUNT:,}. Use a sample.")
        if parallel_key and len(items) != (count := len(self._content[parallel_key])):
            raise SpellvecError(f"{prefix} and {count:,} in {parallel_key!r}. Make them equal.")
        for number, item in enumerate(items, 1):
            if not is_valid(item):
                location = f"{path}, item {number:,} of {key!r}"
                raise SpellvecError(f"{location}: {item!r:.40} is not {expected}. Correct it.")
        return items

    def get_texts(self, key: str, parallel_key: str = "") -> list[str]:
        """Return the list of strings at `key`, of which at least one must be non-blank."""
        texts = self.get_list(key, "a string", lambda item: isinstance(item, str), parallel_key)
        if texts and not any(map(str.strip, texts)):
            raise SpellvecError(f"{self._path}: every text of {key!r} is empty. Fill them in.")
        return texts


def _parse_similarity(path: Path, content: dict[str, Any]) -> SimilarityDataset:
    """Validate the JSON object `content`, read from `path`, as rated pairs of texts."""

    def is_score(item: Any) -> bool:
        return type(item) is int or (type(item) is float and math.isfinite(item))

    reader = _ListReader(path, content, ("left", "right", "scores", "noisy"))
    left, right = reader.get_texts("left"), reader.get_texts("right", "left")
    if len(left) < MIN_PAIR_COUNT:
        raise SpellvecError(f"{path} has {len(left)} pairs; expected at least {MIN_PAIR_COUNT}.")
    scores = reader.get_list("scores", "a number", is_score, "left")
    return SimilarityDataset(left, right, scores, reader.get_texts("noisy", "right"))


def _parse_classification(path: Path, content: dict[str, Any]) -> ClassificationDataset:
    """Validate the JSON object `content`, read from `path`, as labeled training and test texts."""
    keys = "train", "train_labels", "test", "test_labels", *_OPTIONAL_KEYS
    reader = _ListReader(path, content, keys)

    def get_rows(key: str) -> list[LabeledRow]:
        texts = reader.get_texts(key)
        ids = reader.get_list(f"{key}_labels", "a label", lambda x: isinstance(x, str | int), key)
        return [
            LabeledRow(f"{path}, item {number:,} of {key!r}", [text], label)
            for number, (text, label) in enumerate(zip(texts, ids, strict=True), 1)
        ]

    dataset = build_classification_dataset(path, get_rows("train"), get_rows("test"))
    noisy, out_of_scope = reader.get_texts("noisy", "test"), reader.get_texts("out_of_scope")
    return dataclasses.replace(dataset, noisy=noisy, out_of_scope=out_of_scope)


def _parse_matching(path: Path, content: dict[str, Any]) -> MatchingDataset:
    """Validate the JSON object `content`, read from `path`, as a catalog with queries."""
    reader = _ListReader(path, content, ("catalogue", "queries", "answers"))
    catalog, queries = reader.get_texts("catalogue"), reader.get_texts("queries")

    def is_index_list(item: Any) -> bool:
        indices = item if isinstance(item, list) and item else [None]
        return all(type(index) is int and 0 <= index < len(catalog) for index in indices)

    expected = f"a list of indices from 0 to {len(catalog) - 1:,}"
    answers = reader.get_list("answers", expected, is_index_list, "queries")
    return MatchingDataset(catalog, queries, answers)
