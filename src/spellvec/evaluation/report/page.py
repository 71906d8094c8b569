"""The `report` function: evaluate the models, and render the HTML template."""

import contextlib
import html
import itertools
import os
import warnings
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import plotly.offline

from spellvec.analysis.semantic_change import Change, compare
from spellvec.errors import SpellvecError
from spellvec.evaluation.report import diagnostics, word_map
from spellvec.evaluation.results import is_well_covered, iter_coverage_warnings
from spellvec.evaluation.suite import (
    ModelSource,
    evaluate,
    get_shared_vocabulary,
    load_named_models,
)
from spellvec.formats import hub
from spellvec.io.atomic_write import open_output_file, validate_output_file
from spellvec.models.word_vectors import WordVectors
from spellvec.text.corpus_sources import PathName

_MAX_SPECTRUM_WORDS = 5000
_MAX_CHANGE_COUNT = 25


def report(
    models: ModelSource | Sequence[ModelSource] | Mapping[str, ModelSource],
    output: PathName,
    *,
    tasks: Sequence[str] | None = None,
    pairs: PathName | Sequence[PathName] = (),
    sets: PathName | None = None,
    overwrite: bool = False,
) -> None:
    """Write a self-contained HTML report, which can be viewed offline.

    Args:
        models: as for `evaluate`. Each is labeled with its file name, or with its mapping key.
        output: the path of the HTML file.
        tasks: as for `evaluate`.
        pairs: as for `evaluate`.
        sets: as for `evaluate`.
        overwrite: replace `output` if it exists.
    """
    path = Path(output).expanduser()
    validate_output_file(path, overwrite=overwrite)
    named_models = load_named_models(models)
    if not isinstance(models, Mapping):
        named_models = _strip_directories(named_models)
    is_requested, failure_note = tasks or pairs or sets is not None, None
    try:
        results = evaluate(named_models, tasks=tasks, pairs=pairs, sets=sets)
    except SpellvecError as error:
        if is_requested:
            raise
        results, failure_note = {}, "The benchmark files could not be fetched."
        warnings.warn(f"The report has no scores. {error}", stacklevel=2)
    results = {name: _strip_directories(scores) for name, scores in results.items()}
    is_covered = {
        measure: any(is_well_covered(s[measure]) for s in results.values() if measure in s)
        for measure in itertools.chain(*results.values())
    }
    # Explicitly requested measures are shown regardless of their coverage.
    measures = [measure for measure, covered in is_covered.items() if covered or is_requested]
    results = {name: {m: s[m] for m in measures if m in s} for name, s in results.items()}
    files = resources.files(__package__)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    page = environment.from_string(files.joinpath("page.html").read_text("utf-8")).render(
        models=named_models,
        scores=results,
        unscored=failure_note,
        notes=iter_coverage_warnings(results),
        measures=measures,
        hidden=len(is_covered) - len(measures),
        changes=_find_changes(list(named_models.values())),
        variants={name: word_map.group_variants(model) for name, model in named_models.items()},
        mapped=word_map.MAX_PLOTTED_WORDS,
        searched=word_map.MAX_SEARCHABLE_WORDS,
        data={
            "charts": _build_charts(named_models),
            "maps": [word_map.build_word_map(m) | {"name": n} for n, m in named_models.items()],
        },
        plotly=plotly.offline.get_plotlyjs(),
        scripts=[files.joinpath(name).read_text("utf-8") for name in ("word_map.js", "charts.js")],
    )
    with open_output_file(path, overwrite=overwrite) as file:
        file.write(page.encode("utf-8", "backslashreplace"))


def _find_changes(models: list[WordVectors]) -> list[Change]:
    """Return the largest semantic changes between two static models, or [] if not comparable."""
    with contextlib.suppress(SpellvecError):
        if len(models) == 2:
            return compare(*models)[:_MAX_CHANGE_COUNT]
    return []


def _strip_directories(by_path: dict[str, Any]) -> dict[str, Any]:
    """Replace each path key by its file name, and number the duplicates. Hub ids are kept.

    Reports get distributed, and a full path would leak the names of users, clients and projects.
    """
    names = [key if hub.is_hub_id(key) else Path(os.path.abspath(key)).name for key in by_path]
    return {
        f"{name} ({names[: index + 1].count(name)})" if names.count(name) > 1 else name: value
        for index, (name, value) in enumerate(zip(names, by_path.values(), strict=True))
    }


def _build_charts(models: dict[str, WordVectors]) -> dict[str, list[dict[str, Any]]]:
    """Return the Plotly traces of each chart, for charts.js. Each model has one color index."""
    words = get_shared_vocabulary(models.values())
    spectrum_words = words[:_MAX_SPECTRUM_WORDS]
    charts: dict[str, list[dict[str, Any]]] = {"training": [], "spectrum": [], "typos": []}

    def add_trace(chart: str, name: str, values: Any, x0: int, color_index: int) -> None:
        label = html.escape(name, quote=False)  # Plotly interprets some HTML tags in a name
        y = [round(float(value), 4) for value in values]
        charts[chart].append({"name": label, "x0": x0, "y": y, "colour": color_index})

    for index, (name, model) in enumerate(models.items()):
        for stage, losses in model.provenance.report.loss_curves().items():
            add_trace("training", f"{name}: {stage}", losses, 0, index)
        if sum(word in model for word in spectrum_words) > 2:
            variances = diagnostics.compute_cumulative_variance(model, spectrum_words)
            add_trace("spectrum", name, variances, 1, index)
        add_trace("typos", name, diagnostics.compute_typo_accuracies(model, words), 0, index)
    return charts
