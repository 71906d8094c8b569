"""Generate spellvec/keywords.py from the settings classes: python tools/keywords.py

Each option is defined once, as a dataclass field. Editors and type checkers also need a TypedDict.
"""

import dataclasses
import re
import textwrap
from collections import defaultdict
from pathlib import Path

import spellvec
from spellvec.core.options import get_field_default, get_field_type
from spellvec.core.registry import METHODS
from spellvec.core.settings.base_settings import (
    CorpusReaderOptions,
    ReaderOptions,
    RuntimeOptions,
    Tokenization,
)
from spellvec.core.settings.encoder_settings import EncoderSettings
from spellvec.core.settings.finetune_settings import FinetuneSettings
from spellvec.core.settings.inference_settings import SamplingSettings, SenseSettings

OUTPUT_PATH = Path(spellvec.__file__).with_name("keywords.py")
HEADER = '''"""The keywords of the public functions. `make keywords` generates this file."""

from collections.abc import Mapping
from typing import Any, Literal, TypedDict

from numpy.typing import ArrayLike

from spellvec.models.word_vectors import WordVectors
from spellvec.tabular.frames import Frame
from spellvec.text.corpus_sources import PathName
'''
METHOD_SETTINGS = {name: method.settings for name, method in METHODS.items()}
MODEL_OPTIONS = {settings.model_option for settings in METHOD_SETTINGS.values()}
IN_MEMORY_TYPES = {
    ("FinetuneOptions", "valid"): " | Frame",
    ("FinetuneOptions", "class_weight"): " | Mapping[Any, float]",
    ("FinetuneOptions", "sample_weight"): " | ArrayLike",
}
"""The types that a keyword accepts in addition to that of its flag."""
TYPED_DICTS = [
    ("ReaderKeywords", "TypedDict", "Options for reading texts from a file.", ReaderOptions),
    ("ReadingOptions", "TypedDict", "Options for reading a corpus.", CorpusReaderOptions),
    ("MachineOptions", "TypedDict", "Options for how a training run executes.", RuntimeOptions),
    ("CorpusOptions", "ReadingOptions", "Options for tokenizing a corpus.", Tokenization),
    (
        "TrainOptions",
        "CorpusOptions, MachineOptions",
        "Options of `train`. An option that lists methods applies only to those.",
        METHOD_SETTINGS,
    ),
    ("DistillOptions", "ReadingOptions, MachineOptions", "Options of `distill`.", EncoderSettings),
    ("FinetuneOptions", "MachineOptions", "Options of `finetune`.", FinetuneSettings),
    ("SenseOptions", "ReadingOptions", "Options of `senses`.", SenseSettings),
    ("SamplingOptions", "TypedDict", "Options of `generate`.", SamplingSettings),
]
"""The name, bases and docstring of each, and its settings class or one class per method."""


def format_annotation(fields, class_name):
    """Return the annotation that covers `fields`, the definitions of one option in each method."""
    types, name = list(map(get_field_type, fields)), fields[0].name
    if isinstance(types[0], tuple):
        choices = dict.fromkeys(choice for field_choices in types for choice in field_choices)
        text = "Literal[" + ", ".join(f'"{choice}"' for choice in choices) + "]"
    elif fields[0].metadata.get("is_path"):
        text = "PathName" + " | WordVectors" * (name in MODEL_OPTIONS)
    else:
        text = types[0].__name__
    text += IN_MEMORY_TYPES.get((class_name, name), "")
    return text + " | None" * any(get_field_default(field) is None for field in fields)


def format_docstring(fields_by_method):
    """Return the docstring of one option, with a paragraph for each distinct help text."""
    methods_by_text = defaultdict(list)
    for method, field in fields_by_method.items():
        text = re.sub(r"  \[default: (.*)\]", r" Default: \1.", field.metadata["help"])
        if (default := get_field_default(field)) is not None:
            text += f" Default: {default!r}."
        methods_by_text[text].append(method)
    is_shared = len(methods_by_text) == 1 and len(fields_by_method) == len(METHODS)
    paragraphs = [
        f"{', '.join(methods)}: {text}" if any(methods) and not is_shared else text
        for text, methods in methods_by_text.items()
    ]
    body = "\n\n".join(textwrap.fill(paragraph, 90) for paragraph in paragraphs)
    return textwrap.indent(f'"""{body}{"\n" * ("\n" in body)}"""', "    ")


def generate_source():
    """Return the source code of keywords.py."""
    lines = [HEADER]
    for class_name, bases, summary, settings in TYPED_DICTS:
        fields_by_option = defaultdict(dict)
        for method, group in settings.items() if isinstance(settings, dict) else [("", settings)]:
            for field in dataclasses.fields(group):
                fields_by_option[field.name][method] = field
        lines += [f"\nclass {class_name}({bases}, total=False):", f'    """{summary}"""\n']
        for name, fields in fields_by_option.items():
            lines.append(f"    {name}: {format_annotation([*fields.values()], class_name)}")
            lines.append(format_docstring(fields))
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    OUTPUT_PATH.write_text(generate_source(), "utf-8")
