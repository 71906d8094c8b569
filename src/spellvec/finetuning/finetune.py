"""`finetune`: read labeled rows, train a model on them, and evaluate it on held-out rows."""

import dataclasses
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, Unpack, cast

import numpy as np

from spellvec.core.options import validate_option_names
from spellvec.core.settings.base_settings import RuntimeOptions
from spellvec.core.settings.finetune_settings import FinetuneSettings
from spellvec.errors import SpellvecError
from spellvec.finetuning.error_analysis import evaluate_predictor, format_error_analysis
from spellvec.finetuning.examples import Examples, read_examples, read_held_out
from spellvec.finetuning.ngrams.classifier_training import fill_ngram_defaults, fit_classifier
from spellvec.finetuning.predictor import Predictor, PredictorOnBase
from spellvec.finetuning.row_weights import ClassWeight, compute_row_weights, format_class_weight
from spellvec.finetuning.sampling import sample_examples, select_sample_rows, split_held_out
from spellvec.finetuning.task import Task
from spellvec.formats.loading import ensure_model
from spellvec.formats.model_directory import validate_output_directory
from spellvec.keywords import FinetuneOptions
from spellvec.models.provenance import Provenance
from spellvec.models.word_vectors import WordVectors
from spellvec.tabular.frames import Frame
from spellvec.text.corpus_sources import PathName
from spellvec.training.distributed import ProcessGroup
from spellvec.training.job import Job, OutputPath, start_job
from spellvec.training.progress import Progress


def finetune(
    model: WordVectors | PathName,
    data: PathName | Frame,
    *,
    output: OutputPath = None,
    **options: Unpack[FinetuneOptions],
) -> Predictor:
    """Train and return a new model that can `predict` labels like those of `data`.

    Its metrics on held-out rows are in `provenance.report["held_out"]`, which is empty if every
    text was needed for training. Beside it, "classes", "confusions" and "thresholds" show where
    a classifier fails.

    Args:
        model: a model, or anything that `load` accepts. It is not modified.
        data: a table file, or one in fastText's `__label__` format; a data frame; or columns, such
            as `{"text": texts, "label": labels}`. The option `valid` accepts the same.
        output: a directory to save the model in.
        **options: the flags of `spellvec finetune`, with underscores. `class_weight` also accepts
            a mapping from labels to weights, and `sample_weight` an array.
    """
    validate_option_names("finetune", options, (FinetuneSettings, RuntimeOptions))
    valid_data = options.get("valid")
    valid_path = valid_data if isinstance(valid_data, str | os.PathLike) else None
    class_weight, sample_weight = options.get("class_weight"), options.get("sample_weight")
    weight_column = sample_weight if isinstance(sample_weight, str) else None
    weight_array = sample_weight if weight_column is None else None
    flags = {"class_weight": format_class_weight(class_weight), "sample_weight": weight_column}
    settings = FinetuneSettings.from_dict({**options, **flags, "valid": valid_path})
    runtime, is_main = RuntimeOptions.from_dict(options), ProcessGroup.from_environment().is_main
    if output is not None and is_main:  # before a long file is read
        overwrite = runtime.overwrite or runtime.resume
        validate_output_directory(Path(output).expanduser(), overwrite=overwrite)
    progress = Progress(quiet=runtime.quiet or not is_main)
    task, examples = read_examples(data, settings, progress.log_message, weight_array)
    valid = None if valid_data is None else read_held_out(valid_data, task, settings)

    # Detecting a GPU imports torch, so the head is chosen before the job starts.
    source = ensure_model(model, runtime.threads, "cpu")
    if _should_use_ngrams(source, task, settings):
        _warn_unused_options(settings, "a network", "batch_size", "learning_rate")
        with start_job(output, dataclasses.replace(runtime, device="cpu")) as job:
            return _FinetuneJob(job, source, task, valid).train_ngrams(
                examples, settings, class_weight
            )
    if class_weight or sample_weight is not None:
        raise SpellvecError(
            f"`{'class_weight' if class_weight else 'sample_weight'}` requires `head='ngrams'`, "
            "which classifies single texts; this run trains a network. Drop it, or use that head."
        )
    _warn_unused_options(settings, "`head='ngrams'`", "cost")
    with start_job(output, runtime) as job:
        if job.run.device != "cpu":
            source = ensure_model(model, job.run.threads, job.run.device)
        return _FinetuneJob(job, source, task, valid).train_network(examples, settings)


def _should_use_ngrams(source: WordVectors, task: Task, settings: FinetuneSettings) -> bool:
    """Return whether to train the n-gram classifier; raise if it is requested but unsupported."""
    is_supported = task.is_classification and len(task.columns) == 1 and settings.layer is None
    if settings.head == "ngrams" and not is_supported:
        raise SpellvecError(
            "`head='ngrams'` classifies single texts. For pairs, scores, tags or `layer`, drop it."
        )
    return settings.head == "ngrams" or (
        is_supported and not settings.head and not source.contextual
    )


def _warn_unused_options(settings: FinetuneSettings, applies_to: str, *names: str) -> None:
    """Warn about each option in `names` that is set although it affects only `applies_to`."""
    for name in names:
        if getattr(settings, name) is not None:
            warnings.warn(f"`{name}` has no effect here: it is for {applies_to}.", stacklevel=3)


@dataclasses.dataclass(frozen=True)
class _FinetuneJob:
    """A running `job` that trains `source` for `task`. `valid` is the user's held-out data."""

    job: Job
    source: WordVectors
    task: Task
    valid: Examples | None

    @property
    def base(self) -> WordVectors:
        return self.source.base if isinstance(self.source, PredictorOnBase) else self.source

    def train_ngrams(
        self, examples: Examples, settings: FinetuneSettings, class_weight: ClassWeight | None
    ) -> Predictor:
        """Train and save the n-gram classifier."""
        task, run = self.task, self.job.run
        if settings.rows:
            examples = _shuffle_examples(examples, settings.seed)
            examples = examples.select_rows(select_sample_rows(task, list(examples), settings.rows))
        if class_weight:
            weights = compute_row_weights(task, examples.labels, examples.weights, class_weight)
            examples = examples.apply_weights(weights)
        settings = fill_ngram_defaults(settings, examples)
        sizes = f"{len(examples):,} rows, {len(task.labels):,} labels"
        run.progress.log_message(f"{task.kind}: {sizes}")
        classifier = fit_classifier(self.base, task, examples, settings, run)
        # A hash of the rows would confirm a guess of a private value, so `resume` identifies the
        # run by its result. This head has no checkpoints.
        identity: dict[str, Any] = {"fingerprint": classifier.fingerprint, "rows": len(examples)}
        if examples.weights is not None:
            identity["weighted"] = True
        if self.valid is not None:
            run.report.update(evaluate_predictor(classifier, self.valid, examples.labels))
            identity["held-out scores"] = run.report["held_out"]
        return self._train_and_save(lambda: classifier, settings, identity)

    def train_network(self, examples: Examples, settings: FinetuneSettings) -> Predictor:
        """Train and save a torch head or a fully fine-tuned transformer."""
        from spellvec.finetuning.network_tuning import fill_network_defaults, tune_network

        task, run, held_out = self.task, self.job.run, self.valid
        rows = list(_shuffle_examples(examples, settings.seed))
        if held_out is None:
            rows, held_out_rows = split_held_out(task, rows)
            held_out = Examples.from_rows(held_out_rows)
        rows = sample_examples(task, rows, settings.rows)
        settings = fill_network_defaults(settings, self.base, len(rows))
        sizes = f"{len(rows):,} rows to train on, {len(held_out):,} held out"
        run.progress.log_message(f"{task.kind}: {sizes}")

        def train() -> Predictor:
            tuned = tune_network(self.base, task, rows, settings, run)
            if run.world.is_main:
                run.report.update(evaluate_predictor(tuned, held_out, [row.label for row in rows]))
            return tuned

        identity = {"hash": Examples.from_rows(rows).compute_hash(), "rows": len(rows)}
        if self.valid is not None:
            identity["held-out hash"] = self.valid.compute_hash()
        return self._train_and_save(train, settings, identity)

    def _train_and_save(
        self,
        train: Callable[[], Predictor],
        settings: FinetuneSettings,
        identity: dict[str, Any],
    ) -> Predictor:
        """Call `train`, log the model's error analysis, and save the model with its provenance.

        `identity` describes the training data, so that `resume` can detect a change.
        """
        run = self.job.run
        data = identity | {"starting model": self.base.fingerprint}
        config = dataclasses.replace(settings, task=self.task.kind).to_dict()

        def train_and_log() -> WordVectors:
            tuned = train()
            for line in format_error_analysis(run.report):
                run.progress.log_message(line)
            if not run.report.get("held_out"):
                run.progress.log_message(
                    "no score: every text is needed for training. Provide held-out rows for one"
                )
            return tuned

        provenance = Provenance(method="finetune", settings=config, corpus=data)
        return cast(Predictor, self.job.train_and_save(provenance, train_and_log, [self.source]))


def _shuffle_examples(examples: Examples, seed: int) -> Examples:
    return examples.select_rows(np.random.default_rng(seed).permutation(len(examples)).tolist())
