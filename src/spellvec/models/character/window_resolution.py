"""`resolve_in_context` in scalar arithmetic, for one short text.

That function takes about a hundred NumPy calls whatever the size of its input. Here a token
without candidate corrections costs nothing.
"""

import operator
from typing import NamedTuple

from spellvec.core.arrays import Ints
from spellvec.models.character.context_resolution import (
    KEEP_THRESHOLD,
    PRIOR_TOKEN_COUNT,
    PRIOR_TYPO_RATE,
    ContextModel,
)
from spellvec.text.token_indexer import LINE_END


class TokenMixture(NamedTuple):
    """A probably misspelled token. The lists have one entry for each of its hypotheses."""

    position: int
    probabilities: list[float]
    factors: list[float]
    """The factors by which the context multiplied the odds."""


def resolve_window(
    word_ids: Ints, odds: dict[int, list[float]], context: ContextModel | None
) -> list[TokenMixture]:
    """Return the tokens that become mixtures.

    Args:
        word_ids: the (tokens, 5) rows of `Hypotheses.word_ids`, one for each token of the text.
        odds: by position, the row of `Hypotheses.odds` of each token with a candidate correction.
        context: the bigram model. `None` keeps the out-of-context odds.
    """
    best_ids, typo_count = word_ids[:, -1].tolist(), PRIOR_TYPO_RATE * PRIOR_TOKEN_COUNT
    best_ids.append(LINE_END)  # The first token reads it too, at index -1.
    for position, row in odds.items():
        if best_ids[position] < 0:
            best_ids[position] = word_ids.item(position, row.index(max(row)))
            typo_count += sum(row[:-1])
    typo_rate, mixtures = typo_count / (len(best_ids) + PRIOR_TOKEN_COUNT), []
    for position, row in odds.items():
        ids = word_ids[position].tolist()
        factors, is_known = [1.0] * len(row), ids[-1] >= 0
        if context:
            left, right = best_ids[position - 1], best_ids[position + 1]
            for column, prior_odds in enumerate(row):
                if prior_odds:
                    factors[column] = context.bigrams.compute_context_factor(
                        left, ids[column], right
                    )
                    if is_known and column < len(row) - 1:
                        factors[column] *= typo_rate
        posterior_odds = list(map(operator.mul, row, factors, strict=True))
        total = sum(posterior_odds)
        if not is_known or posterior_odds[-1] < KEEP_THRESHOLD * total:
            mixtures.append(TokenMixture(position, [x / total for x in posterior_odds], factors))
    return mixtures
