"""The options of the character encoder, whether trained on a corpus or distilled from teachers."""

import bisect
from collections.abc import Mapping
from typing import Any, Literal, Self

from spellvec.core.options import derived_option, option, path_option
from spellvec.core.settings.base_settings import EPOCHS_HELP, Defaults, RequestedOptions, Settings
from spellvec.core.settings.static_settings import (
    SAMPLE_HELP,
    FastTextSettings,
    StaticSettings,
    compute_default_epochs,
    compute_default_sample,
)
from spellvec.errors import SpellvecError

_MAX_BUDGET_WORDS = 150_000
"""The vocabulary size beyond which the default number of training samples stops growing."""
_TEXT_EPOCHS = 5
_KEEP_TABLE_HELP = "Store vocabulary embeddings: quantized, exact (all), or none (encoder only)."
_SIZE_HELP = "The encoder architecture.  [default: small on a CPU, base on a GPU]"
_SPELLINGS_HELP = "A file of misspellings, each with its correction, to train on."
KeepTable = Literal["quantised", "all", "none"]


class EncoderSettings(Settings):
    """Options for fitting the encoder to target vectors: `distill`, and stage two of training."""

    dim: int = derived_option(
        "The vector dimension.  [default: a single teacher's, or 300]", minimum=2, maximum=4096
    )
    size: Literal["small", "base"] = derived_option(_SIZE_HELP)
    bilinear: bool = option(True, "Use bilinear blocks instead of plain convolutions.")
    patterns: bool = option(True, "Add embeddings of hashed character patterns to small and base.")
    keep_table: KeepTable = option("quantised", _KEEP_TABLE_HELP)
    spellings: str | None = path_option(_SPELLINGS_HELP)
    typo_rate: float = option(0.5, "The fraction of the encoder's samples to misspell.", maximum=1)
    contrast: float = option(0.1, "The weight of the contrastive loss, which helps with typos.")
    count_power: float = option(0.6, "Sample words by their count to this power.", maximum=1)
    steps: int = derived_option("Encoder training steps.  [default: by vocabulary]", minimum=1)
    batch_size: int = derived_option("Encoder batch size.  [default: by vocabulary]", minimum=22)
    learning_rate: float = derived_option("The encoder's peak learning rate.", minimum=1e-9)

    @classmethod
    def _compute_defaults(
        cls, requested: RequestedOptions, token_count: int, vocabulary_size: int, device: str
    ) -> Defaults:
        size = requested.size or ("small" if device == "cpu" else "base")
        word_count = max(min(vocabulary_size, _MAX_BUDGET_WORDS), 2000)
        sample_count = max(word_count * cls._get_samples_per_word(requested, size), 15_000)
        # A short run needs small batches to get enough steps.
        batch_size = 256 << bisect.bisect([50_000, 400_000, 2_000_000], sample_count)
        if device != "cpu":
            sample_count, batch_size = 2 * sample_count, 2 * batch_size
        steps = max(sample_count // (requested.batch_size or batch_size), 1)
        return {"size": size, "steps": steps, "batch_size": batch_size, "learning_rate": 0.01}

    @staticmethod
    def _get_samples_per_word(requested: RequestedOptions, size: str) -> int:
        """Return the default number of training samples per vocabulary word."""
        return 30 if size == "small" else 60


class TextDistillationSettings(Settings):
    """Options for `distill(texts=...)`. They share their flags with `EncoderSettings`."""

    spellings: str | None = path_option(_SPELLINGS_HELP)
    typo_rate: float = option(0.4, "The fraction of passages to add typos to.", maximum=1)
    contrast: float = option(0.1, "The weight of the contrastive loss between passages.")
    steps: int = derived_option("Training steps.  [default: by corpus size]", minimum=1)
    batch_size: int = derived_option("Passages per batch.  [default: by corpus size]", minimum=2)
    learning_rate: float = derived_option("The peak learning rate.", minimum=1e-9)

    @classmethod
    def from_passage_count(
        cls, values: Mapping[str, Any], passage_count: int, *, is_continued: bool
    ) -> Self:
        """Build settings from `values`, with the defaults for `passage_count` training passages.

        `is_continued` means that a trained network is trained further, at a lower learning rate.
        """
        batch_size = values.get("batch_size") or (256 if passage_count < 100_000 else 1024)
        steps = values.get("steps") or max(_TEXT_EPOCHS * passage_count // batch_size, 100)
        rate = values.get("learning_rate") or (0.003 if is_continued else 0.01)
        return cls.from_dict(dict(values, batch_size=batch_size, steps=steps, learning_rate=rate))


class BiCharaConvSettings(StaticSettings, EncoderSettings):
    """Options for training the character encoder on a corpus."""

    recipe: Literal["two-stage", "end-to-end"] = option(
        "two-stage", "Train word vectors and fit the encoder to them, or train as in the paper."
    )
    size: Literal["small", "base", "paper", "paper-pooled"] = derived_option(_SIZE_HELP)  # type: ignore[assignment]
    schedule: Literal["fast", "paper"] | None = option(
        None,
        "For end-to-end: large batches and Muon, or the paper's Adam and hyperparameters.  "
        "[default: paper at the paper's sizes]",
    )
    refine: bool | None = option(
        None,
        "For end-to-end: center the vectors, and scale down their first and last principal "
        "components.  [default: with the fast schedule]",
    )
    typo_rate: float = derived_option(
        "The fraction of the encoder's samples to misspell.  [default: 0.5; 0.05 for end-to-end; "
        "0 with the paper's schedule]",
        maximum=1,
    )
    keep_table: KeepTable = derived_option(
        f"{_KEEP_TABLE_HELP}  [default: quantised; none for end-to-end]"
    )
    variants: bool = option(True, "Merge frequent misspellings into their corrections.")
    objective: Literal["skip-gram", "triplet"] = option("skip-gram", "The loss of stage one.")
    epochs: int = derived_option(
        f"{EPOCHS_HELP}  [default: by corpus size; 200 as in the paper]", minimum=1
    )
    sample: float = derived_option(SAMPLE_HELP, maximum=1)
    negative: int = option(7, "Skip-gram's negative samples per positive.", minimum=1, maximum=1000)
    margin: float = option(0.4, "The margin of the triplet loss, beta.")
    gamma: float = derived_option(
        "The weight of the orthogonalization loss.  [default: 0.1; 10 in stage one]"
    )

    fixed_by_model = *StaticSettings.fixed_by_model, "bilinear", "patterns", "size"

    @classmethod
    def migrate_config(cls, saved: dict[str, Any]) -> dict[str, Any]:
        is_old = saved.get("keep_table") in ("missed", "corrections")  # format versions 1 and 2
        return saved | {"keep_table": "quantised"} if is_old else saved

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.recipe == "end-to-end" and self.keep_table != "none":
            raise SpellvecError(
                f"`keep_table='{self.keep_table}'` needs a table of word vectors, and "
                "`recipe='end-to-end'` learns none. Drop one of the two options."
            )
        if self.recipe != "end-to-end" and (self.schedule or self.refine is not None):
            raise SpellvecError(
                "`schedule` and `refine` belong to `recipe='end-to-end'`. Add it, or drop them."
            )
        if self.refine and self.size == "paper-pooled":
            raise SpellvecError(
                "`refine` changes the last linear layer, and `size='paper-pooled'` has none. Drop "
                "one of the two options."
            )
        if self.recipe == "end-to-end" and self.spellings and self.typo_rate == 0:
            raise SpellvecError("`typo_rate` is 0, so `spellings` would go unused. Raise the rate.")
        if self.init and (self.recipe == "end-to-end" or self.objective == "triplet"):
            raise SpellvecError(
                "`init` requires the default `recipe` and `objective`. Drop one of the options."
            )

    def get_stage_one_settings(self) -> FastTextSettings:
        """Return the fastText settings for training the encoder's target vectors.

        Subwords give rare words targets that are better, and easier for the encoder to learn.
        """
        overrides = {"learning_rate": 0.07, "buckets": 500_000, "refine": False}
        return FastTextSettings.from_dict(vars(self) | overrides)

    @classmethod
    def _compute_defaults(
        cls, requested: RequestedOptions, token_count: int, vocabulary_size: int, device: str
    ) -> Defaults:
        if requested.recipe == "end-to-end":
            return cls._compute_end_to_end_defaults(requested, token_count, device)
        defaults = super()._compute_defaults(requested, token_count, vocabulary_size, device)
        size, epochs = defaults["size"], compute_default_epochs(token_count)
        defaults["sample"] = compute_default_sample(token_count)
        if requested.init:  # a low learning rate, and batches that also replay the old vocabulary
            defaults.update(batch_size=2048, learning_rate=0.002)
            defaults["steps"] = 150 + vocabulary_size // 100
        elif cls._get_samples_per_word(requested, size) == 1:  # only fine-tunes the ridge solution
            defaults["learning_rate"] = 0.004
        epochs = max(epochs * 2 // 3, 3) if size == "small" else epochs + 1
        return dict(defaults, keep_table="quantised", epochs=epochs, gamma=10.0, typo_rate=0.5)

    @staticmethod
    def _compute_end_to_end_defaults(
        requested: RequestedOptions, token_count: int, device: str
    ) -> Defaults:
        """Return the default of each derived option for `recipe="end-to-end"`."""
        size = requested.size or ("small" if device == "cpu" else "base")
        schedule = requested.schedule or ("paper" if size.startswith("paper") else "fast")
        defaults: Defaults = {
            "size": size,
            "schedule": schedule,
            "refine": schedule == "fast" and size != "paper-pooled",
            "keep_table": "none",
            "sample": compute_default_sample(token_count),
            "gamma": 0.1,
        }
        if schedule == "paper":
            return dict(defaults, epochs=200, batch_size=550, learning_rate=1e-4, typo_rate=0)
        epochs = round(compute_default_epochs(token_count) / (2.5 if device == "cpu" else 1))
        defaults["batch_size"] = min(max(round(5 * token_count**0.5 / 110), 5), 300) * 110
        return dict(defaults, epochs=epochs, learning_rate=0.004, typo_rate=0.05)

    @staticmethod
    def _get_samples_per_word(requested: RequestedOptions, size: str) -> int:
        if size != "small":
            return 42
        if requested.keep_table == "none":
            return 18
        # With stored vocabulary embeddings the encoder embeds only unseen words, and the ridge
        # regression that initializes its pattern embeddings does most of that work.
        return 1 if requested.patterns else 4
