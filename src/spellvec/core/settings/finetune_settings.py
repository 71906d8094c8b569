"""The options of fine-tuning."""

from typing import Literal

from spellvec.core.options import option, path_option
from spellvec.core.settings.base_settings import (
    ENCODING_HELP,
    SHEET_HELP,
    SKIP_INVALID_HELP,
    Settings,
)

TaskKind = Literal["classes", "multilabel", "scores", "tags"]


class FinetuneSettings(Settings):
    """Options for `finetune`. None selects the default that the help text describes."""

    text: str | None = option(None, "The text column.  [default: text, sentence, sentence1…]")
    pair: str | None = option(None, "The second text column.  [default: sentence2, hypothesis…]")
    label: str | None = option(None, "The label column.  [default: label, tags…]")
    sheet: str | None = option(None, SHEET_HELP)
    encoding: str = option("utf-8", ENCODING_HELP)
    skip_invalid: bool = option(False, SKIP_INVALID_HELP)
    task: TaskKind | None = option(
        None, "Multiclass, multilabel, regression or token tagging.  [default: by the labels]"
    )
    decimal: Literal["point", "comma"] | None = option(
        None, "The decimal separator of scores and weights.  [default: detected]"
    )
    valid: str | None = path_option("Validation rows.  [default: held-out training rows]")
    rows: int | None = option(None, "Train on a random sample of this many rows.", minimum=2)
    head: Literal["ngrams", "lstm", "linear", "whole"] | None = option(
        None,
        "A linear model on the text vector and n-grams; a BiLSTM; a linear probe; or all layers of "
        "a transformer.  [default: ngrams to classify single texts with a static model; whole if "
        "supported; otherwise lstm]",
    )
    epochs: int | None = option(None, "Training epochs.  [default: by model and rows]", minimum=1)
    cost: float | None = option(
        None,
        "For ngrams, the SVM's C: lower it for noisy labels.  [default: by row count]",
        minimum=1e-6,
        maximum=1e6,
    )
    class_weight: str | None = option(
        None, "For ngrams: balanced, or weights such as spam=5,ham=0.5.  [default: 1 each]"
    )
    sample_weight: str | None = option(None, "For ngrams, the column of row weights.")
    batch_size: int | None = option(None, "A network's batch size.  [default: by model]", minimum=1)
    learning_rate: float | None = option(
        None, "A network's peak learning rate.  [default: by model]", minimum=1e-9
    )
    layer: int | None = option(None, "The one layer that `head` reads.  [default: ELMo's mix]")
    language_weight: float = option(0.5, "The weight of GPT's auxiliary language-model loss.")
