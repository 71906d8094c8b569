"""Options as dataclass fields. One field defines a keyword, a flag and a key of config.json."""

import dataclasses
import math
import numbers
import os
import typing
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self

from spellvec.errors import SpellvecError


def option(default: Any, help: str, *, minimum: float = 0, maximum: float = math.inf) -> Any:
    """Define a field with its `help` text and, for a number, its inclusive range."""
    return dataclasses.field(default=default, metadata={"help": help, "range": (minimum, maximum)})


def derived_option(help: str, *, minimum: float = 0, maximum: float = math.inf) -> Any:
    """Define a field whose default depends on the data, and is computed by `Settings.resolve`."""
    return option(dataclasses.MISSING, help, minimum=minimum, maximum=maximum)


def path_option(help: str, default: str | None = None) -> Any:
    """Define a field whose value is the path of a file or a model."""
    return dataclasses.field(default=default, metadata={"help": help, "is_path": True})


def redact_path(path: str) -> str:
    """Reduce an absolute, `~` or `..` `path` to its file name, to hide user and directory names."""
    parsed = Path(path)
    return parsed.name if parsed.anchor or path.startswith("~") or ".." in parsed.parts else path


def get_field_default(field: dataclasses.Field[Any]) -> Any:
    """Return the default of `field`, or None for a `derived_option`."""
    return None if field.default is dataclasses.MISSING else field.default


def get_field_type(field: dataclasses.Field[Any]) -> type | tuple[str, ...]:
    """Return the type of `field` without `| None`, or the choices of a `Literal`."""
    annotation: Any = field.type
    if type(None) in typing.get_args(annotation):
        annotation = typing.get_args(annotation)[0]
    return typing.get_args(annotation) if typing.get_origin(annotation) is Literal else annotation


@typing.dataclass_transform(frozen_default=True, kw_only_default=True)
@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """A group of options. Each subclass is a frozen dataclass that validates types and ranges."""

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, kw_only=True)(cls)

    def __post_init__(self) -> None:
        vars(self).update(self.validate_values(vars(self)))

    @classmethod
    def validate_values(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """Map each field name to its validated value in `values`, or else to its default.

        A `derived_option` without a value maps to None. Other keys of `values` are ignored.
        """
        validated = {}
        for field in dataclasses.fields(cls):
            value = values.get(field.name, default := get_field_default(field))
            validated[field.name] = None if value is default is None else _validate(field, value)
        return validated

    @classmethod
    def get_path_fields(cls) -> list[str]:
        """Return the names of the fields that were defined by `path_option`."""
        return [field.name for field in dataclasses.fields(cls) if field.metadata.get("is_path")]

    def to_dict(self) -> dict[str, Any]:
        """Return the values with their paths redacted, for a file that may be published."""
        values = dataclasses.asdict(self)
        return values | {k: redact_path(values[k]) for k in self.get_path_fields() if values[k]}

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Build an instance from `values`, ignoring the keys that are not fields of this class."""
        return cls(**cls.validate_values(values))


def validate_option_names(
    name: str, values: Mapping[str, Any], groups: Sequence[type[Options]]
) -> None:
    """Raise if a key of `values` is a field of none of `groups`, the options of function `name`."""
    valid = [field.name for group in groups for field in dataclasses.fields(group)]
    for key in values:
        if key not in valid:
            raise SpellvecError(
                f"{name} has no option {key!r}. Its options are {', '.join(valid)}."
            )


def _validate(field: dataclasses.Field[Any], value: Any) -> Any:
    """Return `value` converted to the type of `field`; raise if its type or range is wrong."""
    field_type = get_field_type(field)
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    if isinstance(field_type, tuple):
        is_valid, expected = value in field_type, "one of " + ", ".join(field_type)
    elif field_type in (int, float):
        low, high = field.metadata["range"]
        is_valid = isinstance(value, numbers.Integral if field_type is int else numbers.Real)
        is_valid = is_valid and math.isfinite(value) and low <= value <= high
        expected = "a whole number" if field_type is int else "a number"
        expected += f" of at least {low:g}" if high == math.inf else f" from {low:g} to {high:g}"
    else:
        is_valid, expected = isinstance(value, field_type), f"a {field_type.__name__}"
    if not is_valid:
        raise SpellvecError(f"`{field.name}` is {value!r}; it must be {expected}.")
    return value if isinstance(field_type, tuple) else field_type(value)
