"""The options of the static methods, whose vectors do not depend on context."""

from typing import ClassVar, Literal

from spellvec.core.options import derived_option, option, path_option
from spellvec.core.settings.base_settings import (
    EPOCHS_HELP,
    MIN_COUNT_HELP,
    Defaults,
    OptionNames,
    RequestedOptions,
    Settings,
)
from spellvec.errors import SpellvecError

SAMPLE_HELP = "Subsample words more frequent than this; 0 keeps all.  [default: by corpus size]"


class StaticSettings(Settings):
    """Options that word2vec, fastText, GloVe and the character encoder share."""

    dim: int = option(300, "The vector dimension.", minimum=2, maximum=4096)
    window: int = option(5, "Context words on each side.", minimum=1, maximum=256)
    min_count: int = option(5, MIN_COUNT_HELP, minimum=1)
    phrases: bool = option(False, "Detect collocations, such as new york, and give them vectors.")
    phrase_list: str | None = path_option("A file of phrases that get vectors, one per line.")
    init: str | None = path_option("A model to continue training; its vocabulary is extended.")

    fixed_by_model: ClassVar[OptionNames] = "keep_case", "language", "dim"
    keeps_model_tokenizer = True


def compute_default_epochs(token_count: int) -> int:
    """Return 10 epochs for 17M tokens, up to 50 for a smaller corpus and down to 3 for a larger."""
    return min(max(round(10 * (17e6 / token_count) ** 0.3), 3), 50)


def compute_long_run_factor(epochs: int) -> float:
    """Return the factor on the learning rate and the initial weights for a run of `epochs`.

    It is below 1 beyond 10 epochs, because many epochs at the full rate would overfit.
    """
    return min(10 / epochs, 1)


def compute_default_sample(token_count: int) -> float:
    """Return the default subsampling threshold for `token_count` tokens, to one digit."""
    return float(f"{min(max(200 / token_count, 3e-5), 1e-3):.1g}")


class EmbeddingMatrixSettings(StaticSettings):
    """Options for the methods that learn an embedding matrix: word2vec, fastText and GloVe."""

    min_count: int = option(3, MIN_COUNT_HELP, minimum=1)
    refine: bool = option(
        True, "Center the vectors, and scale down their first and last principal components."
    )
    keep_state: bool = option(False, "Also save the unrefined embeddings and context embeddings.")

    fixed_by_model = *StaticSettings.fixed_by_model, "refine"


class Word2VecSettings(EmbeddingMatrixSettings):
    """Options for skip-gram and CBOW."""

    cbow: bool = option(False, "Use CBOW, which predicts a word from its context, not skip-gram.")
    loss: Literal["negative-sampling", "nce", "softmax"] = option(
        "negative-sampling", "The full softmax is exact, and slow on a large vocabulary."
    )
    negative: int = option(5, "Negative samples per positive.", minimum=1, maximum=1000)
    noise_power: float = option(0.75, "Sample negatives by their count to this power.", maximum=1)
    epochs: int = derived_option(f"{EPOCHS_HELP}  [default: by corpus size]", minimum=1)
    sample: float = derived_option(SAMPLE_HELP, maximum=1)
    learning_rate: float = derived_option(
        "The peak learning rate.  [default: by method and epochs]", minimum=1e-9
    )

    base_learning_rates: ClassVar[tuple[float, float]] = 0.04, 0.05
    """For skip-gram and for CBOW, before `compute_long_run_factor` is applied."""

    @classmethod
    def _compute_defaults(
        cls, requested: RequestedOptions, token_count: int, vocabulary_size: int, device: str
    ) -> Defaults:
        epochs = requested.epochs or compute_default_epochs(token_count)
        factor = 1 if requested.init else compute_long_run_factor(epochs)
        rate = round(cls.base_learning_rates[requested.cbow] * factor, 4)
        sample = compute_default_sample(token_count)
        return {"epochs": epochs, "sample": sample, "learning_rate": rate}


class FastTextSettings(Word2VecSettings):
    """Options for fastText: those of word2vec, and the character n-grams."""

    min_n: int = option(3, "The minimum character n-gram length.", minimum=1, maximum=32)
    max_n: int = option(6, "The maximum character n-gram length.", minimum=1, maximum=32)
    buckets: int = option(2_000_000, "Hash buckets for the n-grams.", minimum=1, maximum=2**30)

    fixed_by_model = *EmbeddingMatrixSettings.fixed_by_model, "min_n", "max_n", "buckets"
    base_learning_rates = 0.08, 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.min_n > self.max_n:
            raise SpellvecError(f"`min_n` is {self.min_n}, above `max_n` {self.max_n}. Lower it.")


class GloveSettings(EmbeddingMatrixSettings):
    """Options for GloVe."""

    window: int = option(10, "Context words on each side.", minimum=1, maximum=256)
    epochs: int = option(15, "Passes over the co-occurrences.", minimum=1)
    x_max: float = option(10.0, "Co-occurrences from this count up get full weight.", minimum=1e-9)
    alpha: float = option(0.75, "The exponent of the weighting function.", maximum=2)
    learning_rate: float = option(0.15, "AdaGrad's learning rate.", minimum=1e-9)
    sample: float = derived_option(SAMPLE_HELP, maximum=1)

    @classmethod
    def _compute_defaults(
        cls, requested: RequestedOptions, token_count: int, vocabulary_size: int, device: str
    ) -> Defaults:
        # Words are subsampled once, not in each epoch, so a small corpus must keep more of them.
        return {"sample": float(f"{min(max(2000 / token_count, 1e-4), 1):.1g}")}
