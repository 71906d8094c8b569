"""The task `texts`: load the text datasets, and score models and the TF-IDF baseline on them."""

from collections.abc import Callable, Sequence
from pathlib import Path

from spellvec.core.settings.base_settings import ReaderOptions
from spellvec.errors import SpellvecError
from spellvec.evaluation.datasets import get_data_directory
from spellvec.evaluation.texts import text_datasets, user_datasets
from spellvec.evaluation.texts.baselines import SpellvecSystem, TfIdfSystem
from spellvec.evaluation.texts.text_datasets import ClassificationDataset, SimilarityDataset
from spellvec.evaluation.texts.text_scores import score_texts
from spellvec.evaluation.word_scores import BootstrapScore
from spellvec.models.word_vectors import WordVectors
from spellvec.text.corpus_sources import PathName

_JOB_INPUTS = {
    "vectors": ((ClassificationDataset, SimilarityDataset), "`labelled` or `text_pairs`"),
    "classifier": ((ClassificationDataset,), "`labelled`"),
    "matching": ((list,), "`matches`"),
}
"""For each job, the dataset types that it runs on, and the options that supply them."""
_TABLE_READERS: tuple[Callable[..., text_datasets.TextDataset], ...] = (
    user_datasets.read_classification_table,
    user_datasets.read_similarity_table,
    user_datasets.read_matching_table,
)


class TextEvaluator:
    """Scores models on text datasets. It reads all files first, so an invalid one fails early.

    Args:
        jobs: The jobs to run. Those without a suitable dataset are skipped.
        sets: A directory of prepared JSON datasets, or one such file.
        tables: Three lists of paths: `labelled`, `text_pairs` and `matches` of `evaluate`.
        use_default_sets: If `sets` is None, read `SPELLVEC_DATA`/texts if it exists.
        options: How the tables are read.
    """

    def __init__(
        self,
        jobs: Sequence[str],
        sets: PathName | None,
        tables: Sequence[Sequence[PathName]],
        use_default_sets: bool,
        options: ReaderOptions,
    ) -> None:
        default_directory = get_data_directory() / "texts"
        if sets is None and use_default_sets and default_directory.is_dir():
            sets = default_directory
        datasets = {}
        if sets is not None:
            datasets = text_datasets.read_prepared_datasets(Path(sets).expanduser())
        for paths, read_table in zip(tables, _TABLE_READERS, strict=True):
            for path in dict.fromkeys(map(str, paths)):  # one path may be passed to two options
                name = f"{path} ({len(datasets) + 1})" if path in datasets else path
                datasets[name] = read_table(Path(path).expanduser(), options)
        if not datasets:
            raise SpellvecError(
                f"There are no texts to score on: {default_directory} does not exist, and text "
                "datasets are not downloaded. Pass a directory of them as `sets`, or pass a table "
                "to spellvec evaluate as `labelled`, `text_pairs` or `matches`."
            )
        self._datasets = datasets
        self._jobs = [
            job
            for job in dict.fromkeys(jobs)
            if any(isinstance(dataset, _JOB_INPUTS[job][0]) for dataset in datasets.values())
        ]
        if not self._jobs:
            remedy = f"Pass {_JOB_INPUTS[jobs[0]][1]}, or omit that job."
            raise SpellvecError(f"There is no dataset for the job {jobs[0]}. {remedy}")

    def score_model(self, model: WordVectors) -> dict[str, BootstrapScore]:
        """Score `model` on every job and dataset."""
        return score_texts(SpellvecSystem(model), self._datasets, self._jobs)

    def score_baseline(self) -> dict[str, BootstrapScore]:
        """Score the TF-IDF baseline on every job and dataset."""
        return score_texts(TfIdfSystem(), self._datasets, self._jobs)
