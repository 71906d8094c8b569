"""Compare pairs of records: similarities of whole records, and of each field."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
from rapidfuzz import process
from rapidfuzz.distance import OSA
from scipy import sparse

from spellvec.core.arrays import Floats, Ints, iter_slices
from spellvec.core.system import map_parallel
from spellvec.linking.field_values import Field
from spellvec.linking.typo_folding import correct_typos
from spellvec.search.blocking import (
    CandidatePairs,
    build_postings,
    build_token_matrix,
    compute_idf,
    iter_ngram_keys,
)
from spellvec.search.folding import fold_characters
from spellvec.search.number_forms import is_number

_PAIR_BATCH_SIZE = 1 << 14
_MAX_MEAN_VALUE_LENGTH = 150
_CODE = re.compile(r"(?<![\w./-])(?=[\w./-]*\d)\w[\w./-]{3,40}")
_CODE_SEPARATORS = re.compile(r"[_./-]")


class Feature(NamedTuple):
    field_name: str | None
    """`None` for a similarity of whole records."""
    kind: str


class TermSets:
    """A set of terms for each row, weighted by IDF."""

    def __init__(self, terms: sparse.csr_array, row_counts: Ints | None = None) -> None:
        """Weight `terms`, shape (rows, terms). Row `i` stands for `row_counts[i]` records."""
        self._terms = terms.astype(bool, copy=False)
        self._terms.sort_indices()
        counts = np.ones(terms.shape[0], np.int32) if row_counts is None else row_counts
        self._weights = compute_idf(counts @ self._terms, int(counts.sum())) ** 2
        self._totals = self._terms @ self._weights

    def compare(self, first: Ints, second: Ints) -> tuple[Floats, Floats]:
        """Return the cosine and the overlap coefficient of each pair; NaN if a set is empty."""
        if not self._terms.nnz:
            return (np.full(len(first), np.nan, np.float32),) * 2
        shared = self._terms[first].multiply(self._terms[second]) @ self._weights
        totals = self._totals[first], self._totals[second]
        with np.errstate(invalid="ignore"):
            return shared / np.sqrt(totals[0] * totals[1]), shared / np.minimum(*totals)


class FieldComparer:
    """The similarities of one field's values."""

    def __init__(self, field: Field) -> None:
        self.field = field
        counts = np.bincount(field.value_ids, minlength=len(field.values))
        row_count = len(field.value_ids)
        self._rarities = compute_idf(counts, row_count) / np.float32(np.log1p(row_count))
        self._is_quantity = field.is_quantity
        self._joined_values = np.array([value.replace(" ", "") for value in field.values], object)
        has_words = 4 * counts @ [" " in value for value in field.values] > counts[1:].sum()
        self._ngrams = TermSets(_build_ngram_matrix(field.values), counts) if has_words else None

    def iter_features(self, pairs: CandidatePairs) -> Iterator[tuple[str, Floats]]:
        """Yield each kind of similarity, shape (pairs,), with NaN where a value is missing."""
        first, second = self.field.value_ids[pairs.first], self.field.value_ids[pairs.second]
        equal = np.where((first > 0) & (second > 0), first == second, np.nan).astype(np.float32)
        unequal = (equal == 0).nonzero()[0]

        def compare_unequal(compare: Callable[[Ints, Ints], Any]) -> Floats:
            similarities = equal.copy()
            similarities[unequal] = compare(first[unequal], second[unequal])
            return similarities

        if self.field.numbers is not None:
            yield "ratio", compare_unequal(self._compare_numbers)
        if self._is_quantity:
            yield "equal", equal
            return
        edits = compare_unequal(self._compare_edits)
        yield "equal" if self.field.is_text else "equal_digits", np.floor(edits)
        yield "edits", edits
        yield "rare_value", edits * np.minimum(self._rarities[first], self._rarities[second])
        if ngrams := self._ngrams:
            cosines, overlaps = equal.copy(), equal.copy()
            cosines[unequal], overlaps[unequal] = ngrams.compare(first[unequal], second[unequal])
            yield "cosine", cosines
            yield "overlap", overlaps

    def _compare_edits(self, first: Ints, second: Ints) -> Floats:
        """Return 1 for equal values, falling to 0 when half of the characters are edited."""
        values = self._joined_values[first].tolist(), self._joined_values[second].tolist()
        similarities = process.cpdist(*values, scorer=OSA.normalized_similarity, score_cutoff=0.5)
        return np.asarray(np.maximum(2 * similarities.ravel() - 1, 0), np.float32)

    def _compare_numbers(self, first: Ints, second: Ints) -> npt.NDArray[np.float64]:
        """Return the smaller over the larger. Zero often stands for a missing value: NaN."""
        assert self.field.numbers is not None
        numbers = self.field.numbers[first], self.field.numbers[second]
        with np.errstate(all="ignore"):
            ratios = np.minimum(numbers[0] / numbers[1], numbers[1] / numbers[0])
        return np.where(ratios == 0, np.nan, np.maximum(ratios, 0))


class RecordComparer:
    """The similarities of pairs of records.

    Those of whole records ignore which field holds a term, so they survive swapped and merged
    fields.
    """

    def __init__(self, fields: Sequence[Field]) -> None:
        self._field_comparers = map_parallel(FieldComparer, fields)
        text_fields = _select_record_fields(fields)
        values = [value for field in text_fields for value in field.values]
        membership = _build_membership_matrix(text_fields)
        values = correct_typos(values, membership.sum(axis=0))
        value_tokens, vocabulary = build_token_matrix(values)
        self.tokens = membership @ value_tokens
        cells = np.array(values, object)[membership.indices].reshape(-1, len(text_fields))
        self.texts = [" ".join(filter(None, row)) for row in zip(*cells.T, strict=True)]
        self._ngrams = TermSets(membership @ _build_ngram_matrix(values))
        self._words = TermSets(self.tokens)
        # Numbers and dates in fields of their own are compared there.
        is_text = np.repeat([f.is_text for f in text_fields], [len(f.values) for f in text_fields])
        membership = membership @ sparse.diags_array(is_text, dtype=bool)
        number_columns = np.flatnonzero(list(map(is_number, vocabulary)))
        self._numbers = TermSets(membership @ value_tokens[:, number_columns])
        self._codes = TermSets(membership @ _build_code_matrix(text_fields, values))
        no_pairs = CandidatePairs(np.empty(0, int), np.empty(0, int))
        self.features = [feature for feature, _ in self._iter_features(no_pairs)]

    def compare_pairs(self, pairs: CandidatePairs) -> npt.NDArray[np.float16]:
        """Return similarities from 0 to 1, shape (pairs, features), with NaN for missing ones."""
        similarities = np.empty((len(pairs.first), len(self.features)), np.float16)

        def compare_batch(batch: slice) -> None:
            columns = [values for _, values in self._iter_features(pairs.select(batch))]
            similarities[batch] = np.array(columns, np.float32).T

        map_parallel(compare_batch, list(iter_slices(len(similarities), _PAIR_BATCH_SIZE)))
        return similarities

    def compute_cosines(self, pairs: CandidatePairs) -> Floats:
        """Return the cosine of the records' character n-grams, shape (pairs,)."""
        cosines = map_parallel(
            lambda batch: self._ngrams.compare(*pairs.select(batch))[0],
            list(iter_slices(len(pairs.first), _PAIR_BATCH_SIZE)),
        )
        return np.concatenate([np.empty(0, np.float32), *cosines])

    def _iter_features(self, pairs: CandidatePairs) -> Iterator[tuple[Feature, Floats]]:
        term_sets = self._ngrams, self._words, self._numbers, self._codes
        for name, terms in zip(("ngram", "word", "number", "code"), term_sets, strict=True):
            cosines, overlaps = terms.compare(*pairs)
            yield Feature(None, f"{name}_cosine"), cosines
            yield Feature(None, f"{name}_overlap"), overlaps
        for comparer in self._field_comparers:
            for kind, similarities in comparer.iter_features(pairs):
                yield Feature(comparer.field.name, kind), similarities


def _select_record_fields(fields: Sequence[Field]) -> Sequence[Field]:
    """Return the fields that make up a record's text. Prose would outweigh the names beside it."""
    fields = [field for field in fields if not field.is_quantity] or fields
    short_fields = [
        field
        for field in fields
        if sum(map(len, field.values)) <= _MAX_MEAN_VALUE_LENGTH * len(field.values)
    ]
    has_names = any(f.is_text and 5 * len(f.values) > len(f.value_ids) for f in short_fields)
    return short_fields if has_names else fields


def _build_membership_matrix(fields: Sequence[Field]) -> sparse.csr_array:
    """Return which values each record has, shape (records, values of all `fields`)."""
    blocks = [
        sparse.eye_array(len(f.values), dtype=bool, format="csr")[f.value_ids] for f in fields
    ]
    return sparse.hstack(blocks, format="csr")


def _build_ngram_matrix(values: list[str]) -> sparse.csr_array:
    """Return the trigrams of `values`, shape (values, trigrams)."""
    return build_postings(iter_ngram_keys(values, 3), len(values)).T.tocsr()


def _build_code_matrix(fields: Sequence[Field], values: list[str]) -> sparse.csr_array:
    """Return the codes in the `values` of `fields`, shape (values, codes).

    A code is a word with letters and digits in any cell, as `WH-1000XM4`. A value has it however
    it is spaced: `wh 1000 xm4`.
    """
    cells = "\n".join(cell for f in fields if f.is_text for cell in f.raw_values)
    words = {_CODE_SEPARATORS.sub("", word) for word in _CODE.findall(fold_characters(cells))}
    codes = {word for word in words if len(word) >= 4 and (not word.isdigit() or len(word) >= 6)}
    prefixes = {code[:length] for code in codes for length in range(1, len(code) + 1)}

    def iter_codes(tokens: list[str]) -> Iterator[str]:
        for start in range(len(tokens)):
            span = ""
            for token in tokens[start:]:
                if (span := span + token) not in prefixes:
                    break
                if span in codes:
                    yield span

    texts = [" ".join(iter_codes(v.replace(".", "").split())) if codes else "" for v in values]
    return build_token_matrix(texts)[0]
