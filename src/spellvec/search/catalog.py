"""The texts and ids of a search index, deduplicated, with a lookup of exact matches."""

import bisect
import itertools
from collections.abc import Iterable, Iterator

from spellvec.errors import SpellvecError
from spellvec.search.folding import compute_exact_key
from spellvec.search.records import RecordId
from spellvec.search.tokenization import CELL_SEPARATOR


class TextCatalog:
    """A list of texts. Each distinct non-blank text is a row, with its positions."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        """Create a catalog of `texts`, whose rows are in order of first occurrence."""
        self.texts: list[str] = []
        """All texts, indexed by position."""
        self.distinct_texts: list[str] = []
        """The distinct non-blank texts, indexed by row."""
        self.rows: dict[str, int] = {}
        """The inverse of `distinct_texts`."""
        self.removed_rows: set[int] = set()
        """The rows that have no position left."""
        self.has_replacements = False
        """Whether the rows may differ from those of `TextCatalog(texts)`."""
        # Most rows have one position and most keys one row, and a list for each would be large.
        self._first_positions: list[int] = []
        self._later_positions: dict[int, list[int]] = {}
        self._first_rows: dict[str, int] = {}
        self._later_rows: dict[int, list[int]] = {}
        self.extend(texts)

    def filter_new_texts(self, texts: Iterable[str]) -> list[str]:
        """Return the distinct non-blank `texts` that have no row yet, in order."""
        return [text for text in dict.fromkeys(texts) if text not in self.rows and text.strip()]

    def extend(self, texts: Iterable[str]) -> None:
        """Append `texts` at the next positions, and assign a row to each new non-blank text."""
        for position, text in enumerate(texts, len(self.texts)):
            self.texts.append(text)
            self._add_position(text, position)

    def replace(self, position: int, text: str) -> None:
        """Store `text` at the existing `position`. A new non-blank text gets the next row."""
        if (row := self.rows.get(self.texts[position])) is not None:
            later = self._later_positions.get(row)
            if not later:
                self.removed_rows.add(row)
            elif self._first_positions[row] == position:
                self._first_positions[row] = later.pop(0)
            else:
                del later[bisect.bisect_left(later, position)]
        self.texts[position], self.has_replacements = text, True
        self._add_position(text, position)

    def iter_positions(self, row: int) -> Iterator[int]:
        """Iterate over the catalog positions at which the distinct text `row` occurs, ascending."""
        if row in self.removed_rows:
            return iter(())
        return itertools.chain([self._first_positions[row]], self._later_positions.get(row, ()))

    def find_exact_rows(self, text: str, max_count: int) -> list[int]:
        """Return up to `max_count` rows that equal `text` except for case, form and whitespace.

        The row of the identical string, if there is one, comes first.
        """
        first = self._first_rows.get(_compute_key(text))
        if first is None:
            return []
        rows = itertools.chain([self.rows.get(text, first), first], self._later_rows.get(first, ()))
        live_rows = itertools.filterfalse(self.removed_rows.__contains__, rows)
        return list(dict.fromkeys(itertools.islice(live_rows, max_count + 1)))[:max_count]

    def _add_position(self, text: str, position: int) -> None:
        """Add `position` to the row of `text`, which is created or restored if necessary."""
        row = self.rows.get(text)
        if row is None:
            if text.strip():
                row = self.rows[text] = len(self.distinct_texts)
                self.distinct_texts.append(text)
                self._first_positions.append(position)
                if (first := self._first_rows.setdefault(_compute_key(text), row)) != row:
                    self._later_rows.setdefault(first, []).append(row)
        elif row in self.removed_rows:
            self._first_positions[row] = position
            self.removed_rows.remove(row)
        else:
            self._first_positions[row], later = sorted((self._first_positions[row], position))
            bisect.insort(self._later_positions.setdefault(row, []), later)


class IdMap:
    """The caller's id of each position. If the caller gives none, positions serve as ids."""

    def __init__(self, ids: list[RecordId | None] | None = None) -> None:
        """Index `ids`, which has None for a removed text, or is None if positions serve."""
        self.ids = ids
        self._positions = {key: index for index, key in enumerate(ids or ()) if key is not None}

    def validate_new_ids(self, ids: list[RecordId] | None, text_count: int) -> None:
        """Raise SpellvecError unless texts with these `ids` can follow `text_count` texts."""
        if ids is None and self.ids is not None:
            raise SpellvecError("The index has ids, so new texts need them too. Pass `ids`.")
        if ids is not None and self.ids is None and text_count:
            raise SpellvecError("The index was built without ids. Omit `ids`, or rebuild it.")
        for key in filter(self._positions.__contains__, ids or ()):
            raise SpellvecError(f"The id {key!r:.40} is already in the index. Use `update`.")

    def extend(self, ids: list[RecordId]) -> None:
        """Assign the validated `ids` to the next positions."""
        self.ids = self.ids or []
        self._positions.update(zip(ids, itertools.count(len(self.ids))))
        self.ids += ids

    def find_positions(self, ids: list[RecordId], text_count: int) -> list[int]:
        """Return the position of each of `ids`. Raise SpellvecError if one is unknown."""
        for key in ids:
            if self.ids is not None and key not in self._positions:
                raise SpellvecError(f"The id {key!r:.40} is not in the index.")
            if self.ids is None and (isinstance(key, str) or not 0 <= key < text_count):
                raise SpellvecError(
                    f"Got the id {key!r:.40}. The index was built without ids, so expected a "
                    f"position from 0 to {text_count - 1}."
                )
        return [int(key) if self.ids is None else self._positions[key] for key in ids]

    def remove(self, positions: list[int]) -> None:
        """Release the ids of `positions`, so that they can be added again."""
        if self.ids is not None:
            for position in positions:
                del self._positions[self.ids[position]]  # type: ignore[arg-type]
                self.ids[position] = None


def _compute_key(text: str) -> str:
    """Return the exact-match key of `text`, with any cell separators read as spaces."""
    return compute_exact_key(text.replace(CELL_SEPARATOR, " "))
