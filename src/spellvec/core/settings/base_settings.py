"""The options that all methods share, and the base class of method settings."""

import re
import types
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

from spellvec.core.options import Options, option, path_option
from spellvec.errors import SpellvecError

OptionNames = tuple[str, ...]
RequestedOptions = types.SimpleNamespace
"""Validated option values as attributes, with None for each derived option that was not set."""
Defaults = dict[str, Any]
"""The default value of each derived option, by name."""
SplitMode = Literal["words", "punctuation", "spaces"]
MAX_DIMENSIONS = 16_384
EPOCHS_HELP = "Passes over the corpus."
MIN_COUNT_HELP = "Drop words that occur fewer times than this."
SPLIT_HELP = "Tokenize into Unicode words; words and punctuation marks; or on whitespace only."
SHEET_HELP = "The sheet of a workbook, by name or number.  [default: the only one with a table]"
ENCODING_HELP = "The encoding of the files. A table may also be UTF-8 or Windows-1252 without it."
SKIP_INVALID_HELP = "Skip a few bytes that do not decode."


class Tokenization(Options):
    """How a model splits text into words. It is saved with the model, and applied to queries."""

    keep_case: bool = option(False, "Do not lowercase the text.")
    split: SplitMode = option("words", SPLIT_HELP)
    language: str | None = option(None, "Language code; tr and az lowercase I to dotless i.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.language and not re.fullmatch(r"[A-Za-z]{2}([-_]\w+)*", self.language):
            raise SpellvecError(
                f"`language` is {self.language!r}; it must be a two-letter code such as tr or fr."
            )


class SentenceTokenization(Tokenization):
    """Tokenization for language models, which keeps punctuation marks by default."""

    split: SplitMode = option("punctuation", SPLIT_HELP)


class ReaderOptions(Options):
    """How texts are read from a file. Every command that reads texts takes these options."""

    column: str | None = option(None, "The column of a table that contains the text.")
    sheet: str | None = option(None, SHEET_HELP)
    lines: bool = option(False, "Read one text per line, with no header.")
    encoding: str = option("utf-8", ENCODING_HELP)
    skip_invalid: bool = option(False, SKIP_INVALID_HELP)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.lines and self.column:
            raise SpellvecError("`lines=True` reads no columns. Drop it, or drop `column`.")


class CorpusReaderOptions(ReaderOptions):
    """How the lines of a corpus are read from files."""

    paragraphs: bool = option(False, "Join wrapped lines and hyphenated words up to a blank line.")


class RuntimeOptions(Options):
    """How a training run executes. On a CPU, none of these changes a static model's bytes."""

    threads: int | None = option(None, "Maximum CPU threads.  [default: all cores]", minimum=1)
    device: Literal["auto", "cpu", "cuda"] = option(
        "auto", "auto selects a GPU for language models and fine-tuned networks only."
    )
    resume: bool = option(False, "Resume from the checkpoint, or start afresh if there is none.")
    checkpoint_seconds: float = option(300.0, "The interval between checkpoints, in seconds.")
    overwrite: bool = option(False, "Replace an existing model or checkpoint.")
    quiet: bool = option(False, "Print no progress.")


class TrainingInputOptions(Options):
    """The options that `train` itself applies, for any method whose settings define them."""

    min_count: int = option(1, MIN_COUNT_HELP, minimum=1)
    valid: str | None = path_option("Validation text.")
    spellings: str | None = path_option("A file of misspellings, each with its correction.")
    phrases: bool = option(False, "Detect collocations.")
    phrase_list: str | None = path_option("A file with one phrase per line.")


class Settings(Options):
    """The options that determine a result. Build a subclass with derived options by `resolve`."""

    seed: int = option(0, "The random seed.", maximum=2**32 - 1)

    model_option: ClassVar[str] = "init"
    """The name of the option whose value is a model to initialize from, or to build on."""
    fixed_by_model: ClassVar[OptionNames] = ()
    """The options whose values are taken from that model, if it defines them."""
    keeps_model_tokenizer: ClassVar[bool] = False
    """Whether the corpus is tokenized with that model's tokenizer."""

    @classmethod
    def resolve(
        cls, values: Mapping[str, Any], token_count: int, vocabulary_size: int, device: str
    ) -> Self:
        """Build settings from `values`, with the derived defaults for this corpus and `device`."""
        values = cls.validate_values(values)
        requested = RequestedOptions(**values)
        defaults = cls._compute_defaults(requested, token_count, vocabulary_size, device)
        return cls(**values | {name: defaults[name] for name in defaults if values[name] is None})

    @classmethod
    def migrate_config(cls, saved: dict[str, Any]) -> dict[str, Any]:
        """Convert the `saved` settings of an earlier release's config.json to the current form."""
        return saved

    @classmethod
    def _compute_defaults(
        cls, requested: RequestedOptions, token_count: int, vocabulary_size: int, device: str
    ) -> Defaults:
        """Return the default of each derived option, for this corpus size and `device`."""
        return {}
