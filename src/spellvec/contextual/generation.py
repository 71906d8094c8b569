"""Text generation: the interface that NPLM, ELMo and GPT share, and word-level sampling."""

import abc
from collections.abc import Callable, Iterable
from typing import Any, Unpack, overload

import numpy as np
import numpy.typing as npt
import regex

from spellvec.core.settings.inference_settings import SamplingSettings
from spellvec.keywords import SamplingOptions
from spellvec.models.arguments import to_string_list
from spellvec.models.word_vectors import WordVectors
from spellvec.text.tokenizer import UNKNOWN_TOKEN

LogProbabilities = npt.NDArray[np.floating[Any]]
_END_CLASS_ID = 0
_SPACE_AT_PUNCTUATION = regex.compile(r" (?=[.,;:!?%)\]}]|'[sS]\b)|(?<=[(\[{]|\p{L}') ")


class TextGenerator(abc.ABC):
    """A model that can continue a text: NPLM, ELMo and GPT."""

    @abc.abstractmethod
    def _continue_prompts(self, prompts: list[str], sampling: SamplingSettings) -> list[str]:
        """Return each of `prompts` followed by a continuation sampled with `sampling`."""

    @overload
    def generate(self, prompts: str = ..., **options: Unpack[SamplingOptions]) -> str: ...  # type: ignore[overload-overlap]
    @overload
    def generate(self, prompts: Iterable[str], **options: Unpack[SamplingOptions]) -> list[str]: ...
    def generate(
        self, prompts: Iterable[str] = "", **options: Unpack[SamplingOptions]
    ) -> str | list[str]:
        """Return each prompt with its continuation, up to the model's end token or `max_tokens`.

        Args:
            prompts: for one string, the result is one string.
            **options: such as `max_tokens` and `temperature`. The same `seed` gives the same texts.
        """
        # A subword token includes its leading space, so a trailing space would mislead the model.
        stripped = [text.rstrip(" ") for text in to_string_list(prompts, "text")]
        texts = self._continue_prompts(stripped, SamplingSettings(**options))
        return texts[0] if isinstance(prompts, str) else texts


class WordPredictor(WordVectors, TextGenerator):
    """A generator whose output classes are whole words."""

    @abc.abstractmethod
    def _create_next_word_scorer(self) -> Callable[[list[str]], LogProbabilities]:
        """Return a function from the words of one line so far to next-word log probabilities.

        Class 0 is the end of the line, and class `i + 1` is `words[i]`. The function may keep
        state, because each call extends the previous call's line by one word.
        """

    def _continue_prompts(self, prompts: list[str], sampling: SamplingSettings) -> list[str]:
        rng = np.random.default_rng(sampling.seed)
        class_ids = {word: index for index, word in enumerate(self.words, _END_CLASS_ID + 1)}
        texts = []
        for prompt in prompts:
            words = self.text_tokenizer.tokenize(prompt)
            prompt_length, score_next_word = len(words), self._create_next_word_scorer()
            for step in range(sampling.max_tokens):
                scores = score_next_word(words).astype(float)
                seen_ids = [class_ids[word] for word in set(words) if word in class_ids]
                scores[seen_ids] *= sampling.repetition_penalty
                if UNKNOWN_TOKEN in class_ids:
                    scores[class_ids[UNKNOWN_TOKEN]] = -np.inf
                if step < sampling.min_tokens:
                    scores[_END_CLASS_ID] = -np.inf
                if (class_id := sample_token(scores, sampling, rng)) == _END_CLASS_ID:
                    break
                words.append(self.words[class_id - 1])
            continuation = " ".join([""] * bool(prompt) + words[prompt_length:])
            if self.text_tokenizer.split == "punctuation":
                continuation = _SPACE_AT_PUNCTUATION.sub("", continuation)
            texts.append(prompt + continuation)
        return texts


def sample_token(
    scores: LogProbabilities, sampling: SamplingSettings, rng: np.random.Generator
) -> int:
    """Sample an index of `scores`, applying temperature, top-k and top-p in transformers' order."""
    if not sampling.temperature:
        return int(scores.argmax())
    top_k = min(sampling.top_k or len(scores), len(scores))
    top_ids = np.argpartition(-scores, top_k - 1)[:top_k]
    top_ids = top_ids[np.argsort(-scores[top_ids], kind="stable")]
    cumulative = np.exp((scores[top_ids] - scores[top_ids[0]]) / sampling.temperature).cumsum()
    nucleus_mass = cumulative[cumulative.searchsorted(sampling.top_p * cumulative[-1])]
    return int(top_ids[cumulative.searchsorted(rng.random() * nucleus_mass)])
