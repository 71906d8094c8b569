"""The base class of contextual models, which embeds text of any length in sliding windows."""

import abc
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from spellvec.core.arrays import Floats, Ints, compute_offsets, iter_length_batches
from spellvec.models.word_vectors import WordVectors
from spellvec.networks.torch_runtime import enter_inference_mode, iter_inference_batches

_POSITION_BATCH_SIZE = 1024
_CHARACTER_BATCH_SIZE = 1 << 20

TokenSequence = Sequence[Any]
"""The input of a network: one word or subword id for each position."""


class TokenWindow(NamedTuple):
    """A window: input `tokens[start:stop]`, and keep the states of `[output_start:output_stop]`."""

    start: int
    stop: int
    output_start: int
    output_stop: int


def iter_overlapping_windows(length: int, size: int, *, causal: bool) -> Iterator[TokenWindow]:
    """Yield windows of `size` tokens whose output ranges partition `range(length)`.

    An output token has at least `size // 4` tokens of context on each side, where the sequence has
    them. With `causal` it has `size // 2` on the left, because right context is unused.
    """
    left_context, right_context = (size // 2, 0) if causal else (size // 4, size // 4)
    output_start = 0
    while output_start < length:
        start = max(min(output_start - left_context, length - size), 0)
        stop = min(start + size, length)
        output_stop = stop if stop == length else stop - right_context
        yield TokenWindow(start, stop, output_start, output_stop)
        output_start = output_stop


class ContextualVectors(WordVectors):
    """A model whose vector for a word depends on the surrounding sentence."""

    contextual = open_vocabulary = True
    window = 512
    """The maximum input length of the network, in tokens."""
    causal = False
    """Whether a token's state depends only on the tokens before it."""
    special_tokens = 0, 0
    """The number of special tokens that the network adds before and after a sequence."""

    @abc.abstractmethod
    def _compute_batch_states(self, batch: list[TokenSequence], layers: list[int]) -> Tensor:
        """Return the right-padded hidden states of `layers`: (layers, batch, positions, dim)."""

    def split_words(self, sentences: list[list[str]]) -> list[list[TokenSequence]]:
        """Split each word of `sentences` into the network's tokens, one or more per word."""
        return [[[self.fold(word)] for word in sentence] for sentence in sentences]

    def _split_texts(self, texts: list[str]) -> list[TokenSequence]:
        """Tokenize each of `texts` into the network's tokens."""
        return list(map(self.text_tokenizer.tokenize, texts))

    def _embed_known(self, word_ids: Ints) -> Floats:
        return self._embed_unknown([self.words[word_id] for word_id in word_ids])

    def _embed_unknown(self, words: list[str]) -> Floats:
        """Embed each of `words` without context, as a text of one word."""
        return self._pool_texts(words)

    def _pool_texts(self, texts: list[str]) -> Floats:
        """Mean-pool the last layer's states over each of `texts`; return shape (texts, dim)."""
        pooled = np.zeros((len(texts), self.dim), np.float32)
        for text_indices in iter_length_batches(list(map(len, texts)), _CHARACTER_BATCH_SIZE):
            sequences = self._split_texts([texts[index] for index in text_indices])
            token_counts = np.zeros(len(text_indices), np.float32)
            for index, _, (states,) in self._iter_window_states(sequences, [self.layers - 1]):
                pooled[text_indices[index]] += states.sum(0)
                token_counts[index] += len(states)
            pooled[text_indices] /= np.maximum(token_counts, 1)[:, None]
        return pooled

    def _embed_tokens(self, sentences: list[list[str]], layers: list[int]) -> list[Floats]:
        tokenized = self.split_words(sentences)
        sequences = [list(itertools.chain(*word_tokens)) for word_tokens in tokenized]
        states = self.compute_hidden_states(sequences, layers)
        for index, word_tokens in enumerate(tokenized):
            if states[index].shape[1] > len(word_tokens):  # average the subwords of each word
                token_counts: Ints = np.array(list(map(len, word_tokens)))
                sums = np.add.reduceat(states[index], compute_offsets(token_counts)[:-1], axis=1)
                states[index] = np.divide(sums, token_counts[:, None], dtype=np.float32)
        return states

    def compute_hidden_states(
        self, sequences: Sequence[TokenSequence], layers: list[int]
    ) -> list[Floats]:
        """Return the hidden states of `layers` for each of `sequences`: (layers, tokens, dim)."""
        prefix_length, suffix_length = self.special_tokens
        lengths = [prefix_length + len(sequence) + suffix_length for sequence in sequences]
        outputs = [np.empty((len(layers), length, self.dim), np.float32) for length in lengths]
        for index, position, states in self._iter_window_states(sequences, layers):
            outputs[index][:, position : position + states.shape[1]] = states
        return [states[:, prefix_length : states.shape[1] - suffix_length] for states in outputs]

    def _iter_window_states(
        self, sequences: Sequence[TokenSequence], layers: list[int]
    ) -> Iterator[tuple[int, int, Floats]]:
        """Run the network on batched windows of `sequences`, in no particular order.

        Yields:
            An index into `sequences`, a start position that counts the special tokens, and the
            states from that position, shape (layers, positions, dim). The states of special tokens
            are included only at the two ends of the whole sequence.
        """
        prefix_length, suffix_length = self.special_tokens
        windows = [
            (index, window)
            for index, sequence in enumerate(sequences)
            for window in iter_overlapping_windows(len(sequence), self.window, causal=self.causal)
        ]
        lengths = [prefix_length + w.stop - w.start + suffix_length for _, w in windows]
        for window_indices in iter_inference_batches(lengths, _POSITION_BATCH_SIZE):
            batch = [windows[index] for index in window_indices]
            inputs = [sequences[index][window.start : window.stop] for index, window in batch]
            with enter_inference_mode(self.threads):
                outputs = self._compute_batch_states(inputs, layers)
            batch_states = outputs.float().cpu().numpy().swapaxes(0, 1)
            for (index, window), states in zip(batch, batch_states, strict=True):
                is_last = window.output_stop == len(sequences[index])
                start = prefix_length + window.output_start if window.output_start else 0
                stop = prefix_length + window.output_stop + suffix_length * is_last
                yield index, start, states[:, start - window.start : stop - window.start]
