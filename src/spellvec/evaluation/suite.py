"""The `evaluate` function, which scores several models on the same items."""

import dataclasses
import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

from spellvec.contextual.language_model import LanguageModel
from spellvec.core.options import validate_option_names
from spellvec.core.registry import translate_import_errors
from spellvec.core.settings.base_settings import CorpusReaderOptions, ReaderOptions
from spellvec.errors import SpellvecError
from spellvec.evaluation import datasets, word_scores
from spellvec.evaluation.rated_pairs import RatedWordPair, read_pairs
from spellvec.evaluation.results import Results
from spellvec.evaluation.task_definitions import BASELINE, DEFAULT_TASKS, JOBS, PROTOCOLS, TASKS
from spellvec.evaluation.word_scores import BootstrapScore, score_similarity
from spellvec.formats.loading import ensure_model
from spellvec.keywords import ReaderKeywords
from spellvec.models.word_vectors import WordVectors
from spellvec.spelling.spelling_pairs import normalize_spelling_pairs, read_spellings
from spellvec.tabular.frames import TableSource, unwrap_column
from spellvec.tabular.reader import read_texts
from spellvec.text.corpus_sources import PathName, Source, read_text_lines

DEFAULT_CANDIDATE_COUNT = 30_000
ModelSource = WordVectors | PathName
FilePaths = PathName | Sequence[PathName]


def evaluate(
    models: ModelSource | Sequence[ModelSource] | Mapping[str, ModelSource] = (),
    *,
    tasks: Sequence[str] | None = None,
    pairs: FilePaths = (),
    spellings: FilePaths = (),
    text: Source | None = None,
    sets: PathName | None = None,
    labelled: FilePaths = (),
    text_pairs: FilePaths = (),
    matches: FilePaths = (),
    tables: Sequence[TableSource] = (),
    known_pairs: TableSource | None = None,
    jobs: Sequence[str] | None = None,
    candidates: PathName | Sequence[str] | None = None,
    protocol: str = "default",
    **options: Unpack[ReaderKeywords],
) -> Results:
    """Return the `score`, 95% bootstrap `interval` and `coverage`, by model and by measure.

    If whole texts are scored, a "TF-IDF" baseline follows the models, with those measures only.

    Args:
        models: models, or sources that `load` accepts, or a mapping from names to either.
        tasks: the tasks to run. The default is all English word tasks, or none if you pass data.
        pairs: files with two words and a similarity score on each row.
        spellings: files with a misspelling and its word on each row. Each file gets two measures:
            the accuracy of the misspelling's nearest neighbor, and that of edit distance.
        text: held-out text, on which each language model gets a `perplexity`, with no interval.
        sets: a directory of prepared text datasets in JSON, or one such file. The default for the
            task "texts" is `SPELLVEC_DATA`/texts.
        labelled: tables with the columns `text` and `label`, for a linear probe and a classifier.
        text_pairs: tables with the columns `text1`, `text2` and their similarity `score`.
        matches: tables with the columns `query` and its correct `match`. With a numeric column
            `relevance`, they are graded judgments, scored by nDCG@10.
        tables: two tables for `link_records`, or one for `cluster_duplicates`. Their precision,
            recall and F1 are under "linking", and need no `models`.
        known_pairs: the true pairs of `tables`, as `labels` for `link_records`. If it has no
            non-matches, it is taken to list every match.
        jobs: which of "vectors", "classifier" and "matching" to score on texts; all by default.
        candidates: the words that are searched for typos and analogies, or a file of them. The
            default is the 30,000 most frequent words that all the models know.
        protocol: "paper" skips items with a missing word, and probes unnormalized vectors.
        **options: how the files are read: `encoding`, `sheet`, and `column` for the texts of
            `text` and `labelled`.
    """
    validate_option_names("evaluate", options, (ReaderOptions,))
    reader = CorpusReaderOptions.from_dict(options)
    pairs, spellings, tasks, jobs = map(_ensure_list, (pairs, spellings, tasks, jobs))
    text_tables = list(map(_ensure_list, (labelled, text_pairs, matches)))
    tables = list(tables) if isinstance(tables, list | tuple) else [tables]
    has_linking = bool(tables) or known_pairs is not None
    has_data = tasks or pairs or spellings or text is not None or any(text_tables)
    if isinstance(models, list | tuple) and not models and (has_data or not has_linking):
        raise SpellvecError("There is no model to evaluate. Name one or more, such as en.")
    if sets is not None or (jobs and not any(text_tables)):
        tasks = [*tasks, "texts"]
    elif not (has_data or has_linking):
        tasks = DEFAULT_TASKS
    for values, allowed in (([protocol], PROTOCOLS), (tasks, TASKS), (jobs, JOBS)):
        for value in values:
            if value not in allowed:
                raise SpellvecError(f"{value!r} is unknown; expected one of {', '.join(allowed)}.")
    text_evaluator = None
    if "texts" in tasks or any(text_tables):
        with translate_import_errors():  # it imports fine-tuning and scikit-learn, which are slow
            from spellvec.evaluation.texts.text_evaluation import TextEvaluator
        text_evaluator = TextEvaluator(jobs or JOBS, sets, text_tables, "texts" in tasks, reader)
    tasks = [task for task in tasks if task != "texts"]
    rated_pairs = {str(path): read_pairs(Path(path), reader) for path in pairs}
    typo_pairs = {str(p): read_spellings(p, reader.encoding, reader.sheet) for p in spellings}
    lines = None if text is None else read_text_lines(text, reader)
    named_models = load_named_models(models)
    candidates = _load_candidates(candidates, named_models.values(), reader) if tasks else []
    paper = protocol == "paper"
    results: Results = {}
    for name, model in named_models.items():
        scores = {
            file: score_similarity(model, _lowercase_missing_words(model, rows), paper=paper)
            for file, rows in rated_pairs.items()
        }
        for file, rows in typo_pairs.items():
            rows = normalize_spelling_pairs(file, rows, model.fold, model.key_to_index)
            scores[file] = word_scores.score_spellings(model, rows, paper=paper)
            baseline = word_scores.score_spellings_by_edit_distance(model, rows)
            scores[f"{file}, by edit distance"] = baseline
        for task in tasks:
            scores |= _run_word_task(task, model, candidates, paper=paper)
        if text_evaluator:
            scores |= text_evaluator.score_model(model)
        results[name] = {measure: score.to_measure() for measure, score in scores.items()}
        if lines is not None:
            if not isinstance(model, LanguageModel):
                raise SpellvecError(
                    f"{name} is not a language model, so it has no perplexity on `text`. Pass an "
                    "nplm, elmo, gpt or bert model."
                )
            for measure, figure in model.score_text(lines).items():
                results[name][measure] = {"score": round(figure, 4)}
    if text_evaluator and BASELINE not in results:
        scores = text_evaluator.score_baseline()
        results[BASELINE] = {measure: score.to_measure() for measure, score in scores.items()}
    if has_linking:
        from spellvec.evaluation.linkage_scores import score_linkage

        scores = score_linkage(tables, known_pairs, options)
        results["linking"] = {measure: score.to_measure() for measure, score in scores.items()}
    return {name: measures for name, measures in results.items() if measures or not has_linking}


def _ensure_list(value: Any) -> list[Any]:
    """Convert a string, a path, an iterable or None to a list."""
    return [value] if isinstance(value, str | os.PathLike) else list(value or ())


def _run_word_task(
    task: str, model: WordVectors, candidates: list[str], *, paper: bool
) -> dict[str, BootstrapScore]:
    """Return the measures of `task`. Those of "similarity" and "features" start with their mean."""
    scores = {}
    if task in ("similarity", "french"):
        for name in datasets.SIMILARITY_SETS if task == "similarity" else datasets.FRENCH_SETS:
            pairs = datasets.load_similarity_pairs(name)
            scores[name] = score_similarity(model, pairs, paper=paper)
    elif task == "analogies":
        for kind, questions in datasets.load_analogies().items():
            score = word_scores.score_analogies(model, questions, candidates, paper=paper)
            scores[f"analogies-{kind}"] = score
    elif task == "typos":
        for name in datasets.TYPO_SETS:
            typos = datasets.load_misspellings(name)
            scores[f"typos-{name}"] = word_scores.score_typos(model, typos, candidates, paper=paper)
    else:
        with translate_import_errors():  # scikit-learn takes a second to import
            from spellvec.evaluation.probes import score_concreteness, score_feature_norms
        if task == "concreteness":
            ratings = datasets.load_concreteness_ratings()
            return {task: score_concreteness(model, ratings, paper=paper)}
        by_category = score_feature_norms(model, *datasets.load_feature_norms(), paper=paper)
        scores = {f"features-{category}": score for category, score in by_category.items()}
    if task in ("similarity", "features"):
        return {task: BootstrapScore.from_mean(list(scores.values()))} | scores
    return scores


def load_named_models(models: Any) -> dict[str, WordVectors]:
    """Load the `models` argument of `evaluate`, keyed by mapping key, source or "model N"."""
    if isinstance(models, WordVectors | str | os.PathLike):
        models = [models]
    if not isinstance(models, Mapping):
        models = {
            f"model {number}" if isinstance(model, WordVectors) else str(model): model
            for number, model in enumerate(models, 1)
        }
    return {name: ensure_model(model) for name, model in models.items()}


def _lowercase_missing_words(model: WordVectors, pairs: list[RatedWordPair]) -> list[RatedWordPair]:
    """Lowercase the words of `pairs` that a case-sensitive `model` lacks as written."""
    words = {word for pair in pairs for word in pair[:2]}
    lowered = {word: word.lower() for word in words if word != word.lower() and word not in model}
    if not lowered:
        return pairs
    return [RatedWordPair(lowered.get(a, a), lowered.get(b, b), score) for a, b, score in pairs]


def get_shared_vocabulary(models: Iterable[WordVectors]) -> list[str]:
    """Return the first model's 30,000 most frequent lowercase words that all `models` know.

    If there is none, return its most frequent words.
    """
    first, *others = models
    words = (
        word
        for word in first.words
        if word == word.lower() and all(word in other.key_to_index for other in others)
    )
    common_words = list(itertools.islice(words, DEFAULT_CANDIDATE_COUNT))
    return common_words or first.words[:DEFAULT_CANDIDATE_COUNT]


def _load_candidates(
    source: PathName | Sequence[str] | None, models: Iterable[WordVectors], options: ReaderOptions
) -> list[str]:
    """Return the distinct lowercase words of a file or list; for None, the common vocabulary."""
    if source is None:
        return get_shared_vocabulary(models)
    if isinstance(source, str | os.PathLike):
        lines = read_texts(Path(source), dataclasses.replace(options, column=None))
        source = [line.strip() for line in lines if line.strip()]
    if not (words := list(unwrap_column(source))):
        raise SpellvecError("`candidates` is empty; expected a list of words, one per line.")
    return list(dict.fromkeys(word.lower() for word in words))
