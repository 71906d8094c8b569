"""Find the fields that say nothing about identity, such as notes or the date of entry."""

from collections.abc import Sequence

import numpy as np

from spellvec.linking.comparison import RecordComparer
from spellvec.linking.field_values import Field
from spellvec.linking.similarity_model import Similarities
from spellvec.search.blocking import CandidatePairs

_RANDOM_PAIR_COUNT = 2000
_MAX_SAMPLE_PAIRS = 100_000
_TOP_PAIR_FRACTION = 0.02
_MIN_TOP_PAIRS = 3
_MAX_IRRELEVANT_LIFT = 0.12
_MIN_AGREEING_LIFT = 0.6
_AGREEING_FIELDS_PER_IRRELEVANT = 2


def find_irrelevant_fields(
    fields: Sequence[Field], comparer: RecordComparer, similarities: Similarities
) -> list[str]:
    """Return the names of the fields that agree only by chance where the other fields agree best.

    Such a field may instead be what tells look-alikes apart. So none is returned unless over
    twice as many fields agree, and those identify most records.

    Args:
        fields: the compared fields.
        comparer: the comparer of `fields`.
        similarities: those of the candidate pairs, shape (pairs, features).
    """
    record_count = len(fields[0].value_ids)
    if len(fields) <= _AGREEING_FIELDS_PER_IRRELEVANT + 1 or not len(similarities):
        return []
    first, second = np.random.default_rng(0).integers(record_count, size=(2, _RANDOM_PAIR_COUNT))
    random_pairs = CandidatePairs(first, second).select(first != second)

    def average_by_field(values: Similarities) -> np.ma.MaskedArray:
        """Return shape (fields, pairs), masked where a value is missing."""
        masked = np.ma.masked_invalid(values.astype(np.float32))
        names = np.array([feature.field_name for feature in comparer.features])
        return np.ma.stack([masked[:, names == field.name].mean(axis=1) for field in fields])

    stride = len(similarities) // _MAX_SAMPLE_PAIRS + 1
    baselines = average_by_field(comparer.compare_pairs(random_pairs)).mean(axis=1)[:, None]
    gains = average_by_field(similarities[::stride]) - baselines
    evidence = gains.filled(0)
    top_count = max(int(_TOP_PAIR_FRACTION * record_count / stride), _MIN_TOP_PAIRS)
    # For each field, the pairs that have it and that agree best in the others.
    top_pairs = (gains - evidence.sum(axis=0)).filled(np.inf).argsort(axis=1)[:, :top_count]
    top_gains = np.take_along_axis(gains, top_pairs, axis=1)
    lifts = (top_gains / (1 - baselines)).mean(axis=1).filled(np.nan)

    irrelevant = [
        f.name for f, lift in zip(fields, lifts, strict=True) if lift < _MAX_IRRELEVANT_LIFT
    ]
    agreeing = [
        f.value_ids for f, lift in zip(fields, lifts, strict=True) if lift > _MIN_AGREEING_LIFT
    ]
    if not irrelevant or len(agreeing) <= _AGREEING_FIELDS_PER_IRRELEVANT * len(irrelevant):
        return []
    return irrelevant if 3 * len(set(zip(*agreeing, strict=True))) > record_count else []
