"""Load the base model of a run, and apply the options that it fixes."""

from collections.abc import Mapping
from typing import Any

from spellvec.core.settings.base_settings import Settings
from spellvec.errors import SpellvecError
from spellvec.formats.loading import ensure_model
from spellvec.models.word_vectors import WordVectors

_IN_MEMORY_PLACEHOLDER = "(a model in memory)"


def load_base_model(
    settings: type[Settings], saved: dict[str, Any], passed: Mapping[str, Any], threads: int | None
) -> tuple[WordVectors | None, dict[str, Any]]:
    """Return the base model that the options name, if any, and the merged options.

    An option that the model fixes, such as `dim`, overrides its value in `saved` (from a
    config.json), and must agree with its value in `passed` (from the caller).
    """
    options, name = {**saved, **passed}, settings.model_option
    source = options.get(name, getattr(settings, name, None))
    if source is None:
        return None, options
    model = ensure_model(source, threads, "cpu")  # a static model's vectors need no GPU
    if model.contextual:
        raise SpellvecError(
            f"`{name}` takes a static model, and this one is contextual. Make a static one from it "
            "with spellvec distill."
        )
    for option, value in model._get_fixed_options().items():
        if option in settings.fixed_by_model:
            if passed.get(option) not in (None, value):
                raise SpellvecError(
                    f"`{option}` is {passed[option]!r}, and the model of `{name}` needs {value!r}. "
                    f"Drop `{option}`."
                )
            options[option] = value
    if settings.keeps_model_tokenizer:
        options.setdefault("split", model.text_tokenizer.split)
    return model, options | ({name: _IN_MEMORY_PLACEHOLDER} if source is model else {})
