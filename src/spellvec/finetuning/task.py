"""The description of a supervised task, and the parsing of inputs for prediction."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Self

from spellvec.core.settings.finetune_settings import TaskKind
from spellvec.errors import SpellvecError
from spellvec.finetuning.labels import parse_words
from spellvec.tabular.frames import get_column_names, select_columns, to_cell, unwrap_column
from spellvec.tabular.table import to_text

Texts = tuple[Any, ...]
"""One text or two; or, for tags, one list of words."""
LabelType = Literal["str", "int", "bool"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Task:
    """A task's kind, input columns and outputs. Its fields are saved in `config.json`."""

    kind: TaskKind
    columns: list[str]
    """The names of the text columns in the training data."""
    labels: list[str]
    label_type: LabelType = "str"
    """The Python type of the training labels, which predictions also have."""
    mean: float = 0.0
    std: float = 1.0
    """Regression targets are standardized with `mean` and `std`. Saved under the key `spread`."""

    @property
    def output_count(self) -> int:
        return max(len(self.labels), 1)

    @property
    def is_classification(self) -> bool:
        return self.kind in ("classes", "multilabel")

    def to_dict(self) -> dict[str, Any]:
        """Return the saved form. The default `label_type` is omitted, to keep old fingerprints."""
        config = dataclasses.asdict(self)
        if self.label_type == "str":
            del config["label_type"]
        config["spread"] = config.pop("std")
        return config

    @classmethod
    def from_dict(cls, config: Mapping[str, Any]) -> Self:
        """Rebuild the task from the result of `to_dict`."""
        return cls(**{"std" if key == "spread" else key: value for key, value in config.items()})

    def parse_rows(self, data: Any) -> list[Texts]:
        """Convert the input of `predict` (one text, many rows or a data frame) to a row list."""
        if get_column_names(data) is not None:
            columns = select_columns(data, self.columns)
            return list(map(self._parse_cells, zip(*columns, strict=True)))
        if len(self.columns) == 1 and self.kind != "tags":
            data = unwrap_column(data)
        return list(map(self.parse_row, [data] if isinstance(data, str | Mapping) else data))

    def _parse_cells(self, cells: Sequence[Any]) -> Texts:
        """Convert the `cells` of one row to strings or, for tagging, to a list of words."""
        parse = parse_words if self.kind == "tags" else to_text
        return tuple(parse("A row to label", cell) for cell in cells)

    def parse_row(self, data: Any) -> Texts:
        """Convert one input row (a text, a pair, a list of words or a mapping) to `Texts`."""
        if isinstance(data, Mapping):
            if not all(column in data for column in self.columns):
                raise SpellvecError(
                    f"This model labels {' and '.join(map(repr, self.columns))}, and a row has the "
                    f"keys {list(data)!r:.60}. Rename them, or pass just the texts."
                )
            return self._parse_cells([to_cell(data[column]) for column in self.columns])
        if type(data) is str and len(self.columns) == 1 and self.kind != "tags":
            return (data,)
        data = to_cell(data)
        if data is None:
            return self._parse_cells([None] * len(self.columns))
        is_scalar = isinstance(data, str) or not isinstance(data, Iterable)
        parts = [data] if is_scalar else list(data)
        if self.kind != "tags" and len(parts) == len(self.columns):
            return self._parse_cells(
                [part if type(part) is str else to_cell(part) for part in parts]
            )
        if self.kind == "tags" and all(isinstance(part, str) for part in parts):
            return (data.split() if isinstance(data, str) else parts,)
        expected = "one text" if len(self.columns) == 1 else "a pair of texts"
        expected = "a list of words" if self.kind == "tags" else expected
        raise SpellvecError(f"This model labels {expected}; got {data!r:.60}.")


def estimate_word_count(texts: Texts) -> int:
    """Return the approximate number of words in one row, at five characters per word."""
    return sum(len(text) // 5 + 1 if isinstance(text, str) else len(text) for text in texts)
