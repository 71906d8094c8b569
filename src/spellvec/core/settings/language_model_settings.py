"""The options for training language models."""

from typing import ClassVar, Literal

from spellvec.core.options import derived_option, option, path_option
from spellvec.core.settings.base_settings import EPOCHS_HELP, Defaults, RequestedOptions, Settings


class NetworkSettings(Settings):
    """Options that NPLM, CoVe, ELMo, GPT and BERT share."""

    size: Literal["small", "paper"] = option("small", "small trains on two cores in minutes.")
    dim: int = derived_option("The hidden size.  [default: by `size`]", minimum=4, maximum=4096)
    epochs: int = derived_option(f"{EPOCHS_HELP}  [default: by corpus size]", minimum=1)
    steps: int | None = option(None, "Train for this many batches instead of `epochs`.", minimum=1)
    batch_size: int = derived_option("Words per batch.  [default: by device and data]", minimum=16)
    learning_rate: float = derived_option("Peak learning rate.  [default: by `size`]", minimum=1e-9)
    dropout: float = derived_option("The dropout probability.  [default: by method]", maximum=0.9)

    default_dims: ClassVar[tuple[int, int]]
    """The default `dim` for `size="small"` and for `size="paper"`."""
    token_budget: ClassVar[float]
    """The tokens that the small size trains on in a few minutes. It sets the default `epochs`."""
    multi_epoch_dropout: ClassVar[float] = 0.1
    """The default `dropout` for three or more epochs. Shorter runs use none."""
    base_learning_rate: ClassVar[float] = 0.01
    cpu_batch_size: ClassVar[int] = 2048

    @classmethod
    def _compute_defaults(
        cls, requested: RequestedOptions, token_count: int, vocabulary_size: int, device: str
    ) -> Defaults:
        epochs = requested.epochs or min(max(round(cls.token_budget / token_count), 1), 12)
        batch_size = cls.cpu_batch_size * (1 if device == "cpu" else 8)
        is_paper_size = requested.size == "paper"
        return {
            "dim": cls.default_dims[is_paper_size],
            "epochs": epochs,
            "batch_size": min(batch_size, max(token_count // 64, 128)),
            "learning_rate": cls.base_learning_rate / (2 if is_paper_size else 1),
            "dropout": cls.multi_epoch_dropout if epochs >= 3 else 0.0,
        }


class LanguageModelSettings(NetworkSettings):
    """Options for the methods that are validated on monolingual text."""

    valid: str | None = path_option("Validation text.  [default: a held-out part of the corpus]")


class NplmSettings(LanguageModelSettings):
    """Options for Bengio's neural probabilistic language model."""

    window: int = option(4, "The number of preceding context words.", minimum=1, maximum=16)
    min_count: int = option(4, "Replace words that occur fewer times with <unk>.", minimum=1)
    direct: bool = option(True, "Add direct connections from the word vectors to the output.")

    default_dims = 128, 30
    token_budget = 7e6
    multi_epoch_dropout = 0.25


class CoveSettings(NetworkSettings):
    """Options for CoVe."""

    vectors: str = path_option("The static model whose vectors are the encoder's input.", "en")

    model_option = "vectors"
    default_dims = 160, 300
    token_budget = 5e6
    multi_epoch_dropout = 0.2
    cpu_batch_size = 3072


class ElmoSettings(LanguageModelSettings):
    """Options for ELMo."""

    init: str | None = path_option("A character model, such as en, to initialize the encoder from.")
    typo_rate: float = option(0.05, "The fraction of input words to misspell.", maximum=1)

    fixed_by_model = "keep_case", "language"
    default_dims = 192, 512
    token_budget = 2e6


class GptSettings(LanguageModelSettings):
    """Options for GPT."""

    default_dims = 128, 768
    token_budget = 4e6
    cpu_batch_size = 1536


class BertSettings(LanguageModelSettings):
    """Options for BERT."""

    default_dims = 128, 768
    token_budget = 8e6
    multi_epoch_dropout = 0.0
    base_learning_rate = 0.005
