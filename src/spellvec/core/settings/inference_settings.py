"""The options for inference with a language model or a contextual model."""

import math

from spellvec.core.options import Options, option
from spellvec.core.settings.base_settings import Settings


class SamplingSettings(Settings):
    """Options for `generate`."""

    max_tokens: int = option(50, "Maximum new tokens: words, or subwords for GPT.", minimum=1)
    min_tokens: int = option(1, "Minimum new tokens before the text may end.")
    temperature: float = option(1.0, "The softmax temperature; 0 decodes greedily.", maximum=100)
    top_k: int = option(50, "Sample from this many most probable tokens; 0 for all.")
    top_p: float = option(1.0, "Sample from the top tokens with this total probability.", maximum=1)
    repetition_penalty: float = option(1.0, "Above 1, penalize repeats.", minimum=0.1, maximum=100)


class FillSettings(Options):
    """Options for predicting a masked word."""

    topn: int = option(5, "The number of predictions for a mask.", minimum=1, maximum=1000)


class TranslationSettings(Options):
    """Options for CoVe's translation."""

    beams: int = option(5, "The width of the beam search.", minimum=1, maximum=64)


class SenseSettings(Settings):
    """Options for `senses`."""

    sample: int = option(300, "Maximum occurrences to sample and embed.", minimum=1, maximum=5000)
    count: int | None = option(None, "The number of senses.  [default: inferred]", minimum=1)
    layer: int | None = option(None, "The layer.  [default: the upper third]", minimum=-math.inf)
    keep_case: bool = option(False, "Match the word case-sensitively.")
