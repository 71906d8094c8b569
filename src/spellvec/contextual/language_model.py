"""The scoring interface of language models: log probability and perplexity."""

import abc
import math
from collections.abc import Iterable
from typing import NamedTuple, overload

from spellvec.errors import SpellvecError
from spellvec.models.arguments import to_string_list

_LINE_BATCH_SIZE = 1024


class LineScore(NamedTuple):
    """A language model's score for one line."""

    log_probability: float
    """The natural logarithm of the probability of the whole line."""
    perplexity: float
    """`exp(-log_probability / length)`: the inverse of the geometric mean token probability."""
    length: int
    """The number of predictions: the words and the end of the line, or BERT's tokens."""


class LanguageModel(abc.ABC):
    """A model that predicts words, and so can score text: NPLM, ELMo, GPT and BERT."""

    @abc.abstractmethod
    def _compute_text_scores(self, lines: list[str]) -> dict[str, float]:
        """Return the perplexity and any other metrics over all `lines`, which are not blank."""

    @abc.abstractmethod
    def _compute_line_losses(self, lines: list[str]) -> Iterable[tuple[float, int]]:
        """Return the negative log probability and the prediction count of each of `lines`."""

    def score_text(self, texts: Iterable[str]) -> dict[str, float]:
        """Return the `perplexity` over all lines of `texts`, and the model's other metrics."""
        texts = to_string_list(texts, "text")
        if not (lines := [line for text in texts for line in text.splitlines() if line.strip()]):
            raise SpellvecError("There is no text to score. Give at least one line with words.")
        return self._compute_text_scores(lines)

    @overload
    def score_lines(self, lines: str) -> LineScore: ...  # type: ignore[overload-overlap]
    @overload
    def score_lines(self, lines: Iterable[str]) -> list[LineScore]: ...
    def score_lines(self, lines: Iterable[str]) -> LineScore | list[LineScore]:
        """Return a `LineScore` for each of `lines`, or a single one for a string.

        Each line is scored independently. A blank line has length 0, and NaN in the other fields.
        """
        texts = [" ".join(line.split()) for line in to_string_list(lines, "text")]
        scores = dict.fromkeys(texts, LineScore(math.nan, math.nan, 0))
        unique_lines = list(filter(None, scores))
        for start in range(0, len(unique_lines), _LINE_BATCH_SIZE):
            batch = unique_lines[start : start + _LINE_BATCH_SIZE]
            for line, (loss, length) in zip(batch, self._compute_line_losses(batch), strict=True):
                if length:
                    scores[line] = LineScore(-loss, compute_perplexity(loss, length), length)
        return scores[texts[0]] if isinstance(lines, str) else [scores[text] for text in texts]


def compute_perplexity(loss: float, length: int) -> float:
    """Return the perplexity for a negative log probability `loss` summed over `length` tokens."""
    return math.exp(min(loss / length, 700))  # a larger exponent would overflow


def compute_unknown_word_loss(vocabulary_size: int) -> float:
    """Return the extra loss of an out-of-vocabulary word, in nats.

    The unknown token's probability is divided evenly among `vocabulary_size` possible words. That
    token is frequent, so without this penalty nonsense would score better than real text.
    """
    return math.log(vocabulary_size)
