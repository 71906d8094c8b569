"""`link_records` and `cluster_duplicates`: decide which rows describe the same entity."""

import collections
import dataclasses
import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Unpack

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from spellvec.core.arrays import Floats, Ints
from spellvec.core.options import validate_option_names
from spellvec.core.settings.base_settings import ReaderOptions
from spellvec.errors import SpellvecError
from spellvec.keywords import ReaderKeywords
from spellvec.linking.matcher import ScoredPairs, score_records
from spellvec.linking.pair_labels import read_pair_labels
from spellvec.linking.record_tables import ColumnNames, Records, RecordTable, to_name_pairs
from spellvec.search.blocking import CandidatePairs
from spellvec.tabular.frames import TableSource

_MAX_UNCERTAIN_PAIRS = 50
_MIN_UNCERTAINTY = 0.01


class Link(NamedTuple):
    """Two rows, by their positions from 0, and the probability that they are one entity."""

    left: int
    right: int
    probability: float


@dataclasses.dataclass(frozen=True)
class LinkageSummary:
    """What was learned from the tables."""

    weights: dict[str, float]
    """The relative weight of each compared column. They sum to 1."""
    ignored_columns: list[str]
    """The columns that were left out as ids or row numbers."""
    unpaired_columns: list[str]
    """The columns that were left out because one table lacks them."""
    precision: float | None
    """Estimated from the probabilities. `None` if nothing is linked."""
    recall: float | None
    """Estimated likewise. It cannot count a match whose rows are not alike."""
    uncertain_pairs: list[Link]
    """Up to 50 unlabeled pairs to review, the least certain first."""


class Links(list[Link]):
    """The matches, sorted by `left`."""

    summary: LinkageSummary


class ClusterIds(list[int]):
    """A cluster id for each row, numbered from 0 in order of first occurrence."""

    summary: LinkageSummary
    representatives: list[int]
    """The position of the row to keep from each cluster: the first with the fewest empty cells."""


def link_records(
    left: TableSource | RecordTable,
    right: TableSource | RecordTable,
    columns: ColumnNames | None = None,
    *,
    exact: ColumnNames = (),
    exclude: str | Sequence[str] = (),
    many_to_one: bool = False,
    labels: TableSource | None = None,
    min_probability: float = 0.5,
    **options: Unpack[ReaderKeywords],
) -> Links:
    """Link each row of `left` to one row of `right` or to none, with no need for labels.

    Args:
        left: a data frame, a dictionary of columns, a file, or a list of texts.
        right: likewise.
        columns: the columns to compare; by default, all shared ones except ids. A pair or a
            mapping gives a column of `left` with its name in `right`.
        exact: columns that must be present and equal, ignoring case and punctuation.
        exclude: columns to leave out.
        many_to_one: let several rows of `left` have the same match.
        labels: known pairs, as `(left, right, is_match)` with positions from 0, or as a table with
            the columns `row`, `match_row` (from 1) and `is_match`.
        min_probability: the lowest probability of a link.
        **options: how files are read: `encoding`, `sheet` and `lines`.
    """
    _validate_probability(min_probability)
    tables, columns = read_tables({"`left`": left, "`right`": right}, columns, exact, options)
    known_pairs = read_pair_labels(labels, tables, "`labels`")
    # The smaller table queries the larger, so that the order of the arguments does not matter.
    step = -1 if len(tables[0]) > len(tables[1]) and not many_to_one else 1
    records = Records.from_tables(tables, columns, exact, exclude, reverse=step < 0)
    record_ids = records.record_ids[::step]
    record_labels = _to_record_labels(known_pairs, record_ids)
    scored = _score_records(records, record_labels, records.counts[0], many_to_one=many_to_one)
    scored = scored._replace(pairs=CandidatePairs(*scored.pairs[::step]))
    is_linked = scored.probabilities >= min_probability

    # Equal rows share a record. Known matches take their rows first, and the others pair in order.
    links = Links(Link(*pair, 1.0) for pair, is_match in known_pairs.items() if is_match)
    free_rows: dict[int, list[int]] = collections.defaultdict(list)
    for side, ids in enumerate(record_ids):
        taken_rows = set() if side and many_to_one else {link[side] for link in links}
        for position, record in enumerate(ids.tolist()):
            if position not in taken_rows:
                free_rows[record].append(position)
    for first, second, probability in _list_pairs(scored, is_linked):
        right_rows = free_rows[second]
        right_rows = right_rows[:1] * len(free_rows[first]) if many_to_one else right_rows
        pairs = zip(free_rows[first], right_rows, strict=False)
        links += (Link(*pair, probability) for pair in pairs if pair not in known_pairs)
    links.sort()
    links.summary = _summarize(records, scored, is_linked)
    return links


def cluster_duplicates(
    table: TableSource | RecordTable,
    columns: str | Sequence[str] | None = None,
    *,
    exact: str | Sequence[str] = (),
    exclude: str | Sequence[str] = (),
    labels: TableSource | None = None,
    min_probability: float = 0.5,
    **options: Unpack[ReaderKeywords],
) -> ClusterIds:
    """Give each row of `table` a cluster id, which is equal for duplicates.

    `table`, `columns`, `exact`, `exclude`, `labels`, `min_probability` and `**options` are as for
    `link_records`.
    """
    _validate_probability(min_probability)
    tables, column_names = read_tables({"`table`": table}, columns, exact, options)
    known_pairs = read_pair_labels(labels, tables, "`labels`")
    records = Records.from_tables(tables, column_names, exact, exclude)
    (record_ids,), (record_count,) = records.record_ids, records.counts
    scored = _score_records(records, _to_record_labels(known_pairs, [record_ids] * 2), None)
    is_linked = scored.probabilities >= min_probability

    # A row with nothing to compare is a node of its own.
    nodes = np.where(record_ids < 0, record_count + np.arange(len(record_ids)), record_ids)
    edges = scored.pairs.select(is_linked)
    shape = (record_count + len(nodes),) * 2
    graph = sparse.coo_array((np.ones(len(edges.first), bool), tuple(edges)), shape)
    components = connected_components(graph, directed=False)[1][nodes]
    _, first_rows, inverse = np.unique(components, return_index=True, return_inverse=True)
    cluster_ids = first_rows.argsort().argsort()[inverse]

    empty_counts = np.zeros(len(nodes), int)
    for column in tables[0].columns:
        empty_counts += np.fromiter((cell is None or cell == "" for cell in column), bool)
    order = empty_counts.argsort(kind="stable")
    result = ClusterIds(cluster_ids.tolist())
    result.representatives = order[np.unique(cluster_ids[order], return_index=True)[1]].tolist()
    result.summary = _summarize(records, scored, is_linked)
    return result


def read_tables(
    sources: Mapping[str, Any],
    columns: ColumnNames | None,
    exact: ColumnNames,
    options: Mapping[str, Any],
) -> tuple[list[RecordTable], ColumnNames | None]:
    """Read `sources`, given by name. Return them with `columns`, or else the option `column`."""
    validate_option_names("Linking", options, (ReaderOptions,))
    reader_options = ReaderOptions.from_dict(options)
    name_pairs = to_name_pairs(columns) or to_name_pairs(reader_options.column)
    names = [
        part
        for pair in name_pairs + to_name_pairs(exact)
        for name in pair
        for part in (name, *name.split("="))
    ]
    if names and not reader_options.lines:  # A named column marks a file as a table.
        reader_options = dataclasses.replace(reader_options, column=names[0])
    tables = [
        RecordTable.from_source(s, name, reader_options, names) for name, s in sources.items()
    ]
    return tables, name_pairs


def _validate_probability(min_probability: float) -> None:
    if not isinstance(min_probability, numbers.Real) or not 0.001 <= min_probability <= 1:
        raise SpellvecError(
            f"`min_probability` is {min_probability!r:.40}; expected a number from 0.001 to 1."
        )


def _to_record_labels(
    labels: Mapping[tuple[int, int], bool], record_ids: Sequence[Ints]
) -> dict[tuple[int, int], bool]:
    """Convert pairs of rows to pairs of records. Among equal rows, a match prevails."""
    record_labels: dict[tuple[int, int], bool] = {}
    for (left, right), is_match in labels.items():
        low, high = sorted([int(record_ids[0][left]), int(record_ids[1][right])])
        if 0 <= low < high:
            record_labels[low, high] = is_match or record_labels.get((low, high), False)
    return record_labels


def _score_records(
    records: Records,
    labels: Mapping[tuple[int, int], bool],
    query_count: int | None,
    *,
    many_to_one: bool = False,
) -> ScoredPairs:
    if not all(records.counts):
        no_pairs = CandidatePairs(np.empty(0, int), np.empty(0, int))
        return ScoredPairs(no_pairs, np.empty(0, np.float32), {})
    return score_records(
        records.fields, records.group_ids, labels, query_count=query_count, many_to_one=many_to_one
    )


def _list_pairs(scored: ScoredPairs, selection: Any) -> Iterable[tuple[int, int, float]]:
    first, second = scored.pairs.select(selection)
    probabilities = scored.probabilities[selection].astype(float).round(4)
    return zip(first.tolist(), second.tolist(), probabilities.tolist(), strict=True)


def _summarize(records: Records, scored: ScoredPairs, is_linked: Any) -> LinkageSummary:
    probabilities: Floats = scored.probabilities
    uncertainties = np.minimum(probabilities, 1 - probabilities)
    indices = (uncertainties >= _MIN_UNCERTAINTY).nonzero()[0]
    indices = indices[(-uncertainties[indices]).argsort(kind="stable")[:_MAX_UNCERTAIN_PAIRS]]
    first_rows = np.empty(sum(records.counts) + 1, int)  # The last entry takes the empty rows.
    for record_ids in records.record_ids:
        ids, positions = np.unique(record_ids, return_index=True)
        first_rows[ids] = positions
    uncertain_pairs = [
        Link(int(first_rows[first]), int(first_rows[second]), probability)
        for first, second, probability in _list_pairs(scored, indices)
    ]
    precision = recall = None
    if is_linked.any():
        true_positives = float(probabilities[is_linked].sum(dtype=np.float64))
        precision = true_positives / int(is_linked.sum())
        recall = min(true_positives / float(probabilities.sum(dtype=np.float64)), 1)
    return LinkageSummary(
        scored.weights,
        records.ignored_columns,
        records.unpaired_columns,
        precision,
        recall,
        uncertain_pairs,
    )
