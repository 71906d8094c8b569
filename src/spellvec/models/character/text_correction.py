"""Spelling correction of texts, which keeps everything but the misspelled words as it was typed."""

import bisect
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from spellvec.core.arrays import Floats, Ints, compute_offsets, iter_text_batches
from spellvec.errors import SpellvecError
from spellvec.models.character.context_resolution import (
    ContextModel,
    Hypotheses,
    resolve_in_context,
)
from spellvec.models.character.correction_odds import adjust_odds
from spellvec.models.character.resolver import TOP_CANDIDATE_COUNT, Resolver
from spellvec.spelling.bigram_model import UNKNOWN_WORD
from spellvec.spelling.spelling_pairs import SpellingSource, load_spelling_pairs
from spellvec.tabular.frames import iter_texts
from spellvec.text.tokenizer import Tokenizer
from spellvec.text.typed_tokens import TypedTokens, WordRole, WordShape, copy_case, iter_code_spans

BATCH_CHARACTERS = 1 << 20
BATCH_TEXT_COUNT = 1 << 15
_MAX_LITERAL_CONTEXT_FACTOR = 2


class Correction(NamedTuple):
    """The replacement of `text[start:end]` by `word`."""

    start: int
    end: int
    word: str
    probability: float


class CorrectionModel(NamedTuple):
    """The components of a model that correct texts."""

    resolve_strings: Callable[[list[str]], Hypotheses]
    resolver: Resolver
    context: ContextModel | None
    tokenizer: Tokenizer


class TextCorrector:
    """Finds the corrections of batches of texts. Context does not cross a line end."""

    def __init__(
        self,
        model: CorrectionModel,
        protected_words: Iterable[str] = (),
        min_probability: float = 0.5,
        variants: SpellingSource | None = None,
    ) -> None:
        """Validate and normalize the arguments of `WordVectors.correct_texts`."""
        if not (isinstance(min_probability, int | float) and 0 <= min_probability <= 1):
            raise SpellvecError(f"min_probability is {min_probability!r}; expected 0 to 1.")
        self._resolve_strings, self._resolver, self._context, self._tokenizer = model
        self._min_probability, tokenizer = min_probability, model.tokenizer
        protected = iter_texts(protected_words, "protected_words")
        self._protected = {key.lower() for text in protected for key in tokenizer.tokenize(text)}
        self._variants = {
            key: word.lower() if spelling[0].isupper() and word[0].isupper() else word
            for spelling, word in load_spelling_pairs(variants, "variants")
            if (key := tokenizer.fold(spelling).lower()) not in self._protected
        }

    def correct_texts(self, texts: Iterable[str]) -> Iterator[str]:
        """Yield each of `texts` with its corrections made."""
        for batch in iter_text_batches(texts, BATCH_CHARACTERS, BATCH_TEXT_COUNT):
            yield from map(apply_corrections, batch, self.find_corrections(batch), strict=True)

    def find_corrections(self, texts: list[str]) -> list[list[Correction]]:
        """Return the corrections of each of `texts`, in the order of their positions."""
        lines_by_text = [text.splitlines(keepends=True) for text in texts]
        lines = list(itertools.chain.from_iterable(lines_by_text))
        tokens = TypedTokens(lines, self._tokenizer)
        edits = sorted(self._find_edits(tokens).items())
        spans = tokens.iter_spans(np.array([position for position, _ in edits], np.intp))
        line_offsets = compute_offsets(list(map(len, lines))).tolist()
        first_lines = compute_offsets(list(map(len, lines_by_text))).tolist()
        is_curly = ["’" in line for line in lines]
        results: list[list[Correction]] = [[] for _ in texts]
        for (line_id, start, end), (_, (word, probability)) in zip(spans, edits, strict=True):
            typed = lines[line_id][start:end]
            word = copy_case(typed, word.replace("'", "’") if is_curly[line_id] else word)
            if word != typed:
                index = bisect.bisect(first_lines, line_id) - 1
                offset = line_offsets[line_id] - line_offsets[first_lines[index]]
                results[index].append(Correction(offset + start, offset + end, word, probability))
        return list(map(_drop_code_corrections, texts, results, strict=True))

    def _find_edits(self, tokens: TypedTokens) -> dict[int, tuple[str, float]]:
        """Map the position of each token to replace to its correction and its probability."""
        lowercase = [*map(str.lower, tokens.keys), ""]  # LINE_END indexes the last element.
        is_listed = np.array([key in self._variants for key in lowercase])[tokens.key_ids]
        is_protected = np.array([key in self._protected for key in lowercase])[tokens.key_ids]
        listed = (is_listed & (tokens.shapes != WordShape.NON_PROSE)).nonzero()[0].tolist()
        edits = {i: (self._variants[lowercase[tokens.key_ids[i]]], 1.0) for i in listed}
        if not tokens.keys or self._min_probability == 1:
            return edits

        # Each distinct (key, role) gets a row of hypotheses. The line end sorts first.
        roles = np.where(is_listed | is_protected, WordRole.LITERAL, tokens.assign_roles())
        pairs, rows = np.unique(tokens.key_ids * len(WordRole) + roles, return_inverse=True)
        (key_ids, row_roles), rows = np.divmod(pairs[1:], len(WordRole)), rows - 1
        keys = [self._variants.get(lowercase[i], tokens.keys[i]) for i in key_ids.tolist()]
        counts = dict(zip(tokens.keys, _count_contexts(tokens).tolist(), strict=True))
        hypotheses = self._build_hypotheses(keys, row_roles)
        adjust_odds(hypotheses, keys, row_roles, counts, self._resolver)
        positions, probabilities, _ = resolve_in_context(hypotheses, rows, self._context)
        probabilities = _limit_literal_odds(probabilities, hypotheses, rows[positions])
        columns, best = probabilities.argmax(axis=1), probabilities.max(axis=1)
        is_kept = (columns < TOP_CANDIDATE_COUNT) & (best >= self._min_probability)
        word_ids = hypotheses.word_ids[rows[positions], columns][is_kept].tolist()
        values = zip(
            map(self._resolver.words.__getitem__, word_ids),
            best[is_kept].tolist(),
            strict=True,
        )
        return edits | dict(zip(positions[is_kept].tolist(), values, strict=True))

    def _build_hypotheses(self, keys: list[str], roles: Ints) -> Hypotheses:
        """Return what each of `keys` may stand for; only itself, if `roles` marks it as literal."""
        word_ids = np.zeros((len(keys), TOP_CANDIDATE_COUNT + 1), np.intp)
        odds = np.zeros(word_ids.shape, np.float32)
        word_ids[:, -1] = [self._resolver.word_to_id.get(key, UNKNOWN_WORD) for key in keys]
        odds[:, -1] = 1
        if len(rows := (roles != WordRole.LITERAL).nonzero()[0]):
            word_ids[rows], odds[rows], _ = self._resolve_strings([keys[i] for i in rows.tolist()])
        return Hypotheses(word_ids, odds, odds)


def apply_corrections(text: str, corrections: list[Correction]) -> str:
    """Return `text` with `corrections` made. They are in the order of their positions."""
    parts, position = [], 0
    for start, end, word, _ in corrections:
        parts += [text[position:start], word]
        position = end
    return "".join([*parts, text[position:]])


def _limit_literal_odds(probabilities: Floats, hypotheses: Hypotheses, rows: Ints) -> Floats:
    """Limit the factor by which context raised the odds that an unknown string is a word.

    `the` seldom ends a line, but that does not make a word of a final `teh`.

    Args:
        probabilities: (tokens, 5) in context.
        hypotheses: with the probabilities out of context.
        rows: (tokens,) indices in `hypotheses`.
    """
    odds, is_unknown = hypotheses.odds[rows], hypotheses.word_ids[rows, -1] < 0
    max_odds = _MAX_LITERAL_CONTEXT_FACTOR * odds[:, -1] / odds[:, :-1].sum(axis=1, dtype=float)
    limits = np.where(is_unknown, max_odds * probabilities[:, :-1].sum(axis=1), 1)
    probabilities[:, -1] = np.minimum(probabilities[:, -1], limits)
    return probabilities / probabilities.sum(axis=1, keepdims=True)


def _count_contexts(tokens: TypedTokens) -> Ints:
    """Return the (keys,) number of distinct pairs of adjacent words around each key.

    Unlike occurrences, these do not grow with copies of a text. All codes count as one word.
    """
    size = len(tokens.keys) + 1
    neighbors = np.where(tokens.shapes < WordShape.CODE, tokens.key_ids + 1, 0)
    contexts = (np.roll(neighbors, 1) * size + np.roll(neighbors, -1)) * size + neighbors
    return np.bincount(np.unique(contexts, sorted=False) % size, minlength=size)[1:]


def _drop_code_corrections(text: str, corrections: list[Correction]) -> list[Correction]:
    """Return the `corrections` of `text` that are outside its code spans."""
    if not corrections or "`" not in text:
        return corrections
    offsets = list(itertools.chain.from_iterable(iter_code_spans(text)))
    return [item for item in corrections if not bisect.bisect(offsets, item.start) % 2]
