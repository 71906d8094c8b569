"""Metadata about how a model was produced, and the measurements of its training."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

from spellvec.core.options import redact_path

_CURVE_SUFFIX = "_curve"


class Report(dict[str, Any]):
    """The JSON-serializable measurements of a run, such as its scores under "held_out"."""

    def add_losses(self, stage: str, by_epoch: list[float], curve: list[float]) -> None:
        """Store the mean losses of a `stage`: `by_epoch`, and a `curve` over equal step ranges."""
        self[f"{stage}_loss"], self[stage + _CURVE_SUFFIX] = by_epoch, curve

    def loss_curves(self) -> dict[str, list[float]]:
        """Return the mean losses over equal step ranges, by training stage."""
        return {k.removesuffix(_CURVE_SUFFIX): self[k] for k in self if k.endswith(_CURVE_SUFFIX)}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Provenance:
    """How a model was produced. It is saved with the model, and affects no vector."""

    method: str
    """A method of `train`, or another origin such as "distill", "finetune" or "imported"."""
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    """The options of the run, including the defaults."""
    corpus: dict[str, Any] = dataclasses.field(default_factory=dict)
    """The sizes and hashes of the training data."""
    versions: dict[str, str] = dataclasses.field(default_factory=dict)
    """The versions of Python and of the libraries."""
    report: Report = dataclasses.field(default_factory=Report)
    """The losses and scores of the run."""

    def recorded(self) -> dict[str, Any]:
        """Return the fields as a dictionary to save, with local paths redacted.

        A model of format version 2 may contain absolute paths.
        """
        record = dataclasses.asdict(self)
        for name in ("init", "valid", "vectors"):
            if isinstance(path := self.settings.get(name), str):
                record["settings"][name] = redact_path(path)
        return record

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> Self:
        """Build a `Provenance` from a `record` that has at least the keys of `recorded`."""
        values: dict[str, Any] = {f.name: record[f.name] for f in dataclasses.fields(cls)}
        values["report"] = Report(values["report"])
        return cls(**values)
