"""The public API: type annotations, docstrings that name each parameter, and exported names."""

import annotationlib
import inspect
import re
import runpy
from pathlib import Path

import pytest

import spellvec
from spellvec.cli.main import commands
from spellvec.cli.terminal import replace_keywords_with_flags
from spellvec.integrations import sklearn, spacy, torch

INTEGRATION_CLASSES = sklearn.TextVectorizer, sklearn.TextClassifier, torch.CharacterEmbedding
PUBLIC = [
    *(getattr(spellvec, name) for name in spellvec.__all__),
    *INTEGRATION_CLASSES,
    spacy.add_vectors,
]


def iter_public_functions():
    for item in PUBLIC:
        attributes = inspect.getmembers(item) if inspect.isclass(item) else [(item.__name__, item)]
        for name, attribute in attributes:
            function = getattr(attribute, "fget", None) or getattr(attribute, "func", attribute)
            is_from_spellvec = str(getattr(function, "__module__", "")).startswith("spellvec")
            if is_from_spellvec and inspect.isroutine(function) and not name.startswith("_"):
                yield function


def test_every_function_has_specific_types_and_documents_its_parameters():
    violations = []
    for function in iter_public_functions():
        signature = inspect.signature(function, annotation_format=annotationlib.Format.STRING)
        docstring = inspect.getdoc(function) or ""
        violations += [
            (function.__qualname__, name)
            for name, parameter in signature.parameters.items()
            if name != "self"
            and (
                parameter.annotation is parameter.empty or not re.search(rf"\b{name}\b", docstring)
            )
        ]
        if not docstring or re.search(r"\bAny\b(?!\])", str(signature)):
            violations.append((function.__qualname__, str(signature)))
    assert not violations, sorted(set(violations))


def test_result_types_are_exported():
    names = ["Match", "Pair", "Variant", "Change", "Sense", "LineScore", "Filling", "Measure"]
    names.append("Provenance")
    assert [getattr(spellvec, name).__name__ for name in names] == names
    assert set(names) <= set(spellvec.__all__) <= set(dir(spellvec))


def test_keywords_file_matches_the_settings():
    tool = runpy.run_path(Path(__file__).parents[1] / "tools" / "keywords.py")
    assert tool["OUTPUT_PATH"].read_text("utf-8") == tool["generate_source"](), "Run make keywords."


def test_static_model_has_no_prediction_or_scoring_methods(table_model):
    assert not any(hasattr(table_model, name) for name in ("predict", "labels", "score_text"))
    assert isinstance(table_model, spellvec.TableVectors)
    assert issubclass(spellvec.Nplm, spellvec.LanguageModel)


def test_errors_name_keywords_in_python_and_flags_on_the_command_line(lines):
    with pytest.raises(spellvec.SpellvecError) as raised:
        spellvec.train(lines[:2], "word2vec", min_count=50, quiet=True)
    assert str(raised.value).endswith("lower `min_count`.")
    assert replace_keywords_with_flags(raised.value, commands).endswith("lower --min-count.")
    message = "Pass `overwrite=True`, `device='cpu'` or `tasks`, and keep `user_text`."
    assert replace_keywords_with_flags(message, commands) == (
        "Pass --overwrite, --device cpu or --task, and keep `user_text`."
    )


def test_cosmul_accepts_the_filters_of_most_similar(table_model):
    query = ["river", "piano"], ["ocean"]
    neighbors = table_model.most_similar_cosmul(*query, candidates=["guitar", "tiger"])
    assert [word for word, _ in neighbors] == ["guitar", "tiger"]
    frequent_neighbors = table_model.most_similar_cosmul(*query, min_count=table_model.count("the"))
    assert [word for word, _ in frequent_neighbors] == ["the"]
    with pytest.raises(TypeError, match="min_cont"):
        table_model.most_similar_cosmul(*query, min_cont=2)
