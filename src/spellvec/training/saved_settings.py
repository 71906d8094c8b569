"""Read the method and settings of a saved run, to repeat it."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from spellvec.core import registry
from spellvec.core.settings.base_settings import Settings
from spellvec.errors import SpellvecError
from spellvec.io.streams import read_text


def read_saved_settings(
    config: str | os.PathLike[str], method: str | None
) -> tuple[str, dict[str, Any]]:
    """Return the method and the settings in `config`, a model directory or its config.json.

    If `method` is not None, it must be the saved method. The saved device is dropped.
    """
    path = Path(config).expanduser()
    path = path / "config.json" if path.is_dir() else path
    text = "".join(read_text(path))
    try:
        document = json.loads(text)
        saved_method, settings = str(document["method"]), dict(document["settings"])
    except (ValueError, LookupError, TypeError) as error:
        raise SpellvecError(
            f"{path} is not JSON with a method and settings ({error}). Pass the config.json of a "
            "trained model."
        ) from None
    if saved_method not in registry.METHODS or method not in (None, saved_method):
        raise SpellvecError(
            f"{path} records a run of {saved_method}, not of train {method or 'METHOD'}. Pass the "
            "config.json of a model that this command trained."
        )
    settings.pop("device", None)
    return saved_method, registry.METHODS[saved_method].settings.migrate_config(settings)


@contextlib.contextmanager
def translate_missing_path_errors(
    config: str | os.PathLike[str] | None, saved: dict[str, Any], settings: type[Settings]
) -> Iterator[None]:
    """Re-raise a failure to open a path from the `saved` settings with the option to pass.

    config.json keeps only the base name of a path outside the working directory, so a repeated run
    may not find the file.
    """
    try:
        yield
    except (SpellvecError, FileNotFoundError) as error:
        for name in settings.get_path_fields():
            path = saved.get(name)
            if not isinstance(path, str) or path == "en" or os.path.exists(path):
                continue
            if path == os.path.basename(path) and path in str(error):
                raise SpellvecError(
                    f"{config} records `{name}` {path}, which is not in the working directory. "
                    f"Pass `{name}` with its path."
                ) from None
        raise
