"""Word vectors for any string: `load` a model, or `train` one."""

from typing import Any

import lazy_loader

from spellvec.core.registry import translate_import_errors
from spellvec.errors import MissingExtraError

__version__ = "0.3.0"
_import_lazily, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
_import_attribute = translate_import_errors()(_import_lazily)


def __getattr__(name: str) -> Any:
    """Import the public `name` on first access.

    If its extra is missing, return a placeholder class that raises `MissingExtraError` when it is
    called, because `help`, `isinstance` and `import *` access names without using them.
    """
    try:
        return _import_attribute(name)
    except MissingExtraError as error:

        def retry_import(_: type, *args: Any, **kwargs: Any) -> Any:
            return _import_attribute(name)(*args, **kwargs)

        return type(name, (), {"__new__": retry_import, "__doc__": str(error)})
