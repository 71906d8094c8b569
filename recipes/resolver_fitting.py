"""Maximum-likelihood fitting of the resolver's log-linear weights."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from spellvec.core.arrays import iter_slices
from spellvec.models.character.resolver import (
    AMBIGUITY_MARGIN,
    Resolver,
    select_compound,
)

CANDIDATE_COUNT = 6
COMPOUND = CANDIDATE_COUNT
NEW_WORD = CANDIDATE_COUNT + 1
_BATCH_SIZE = 512
_L2_PENALTY = 0.5
_MAX_NEWTON_STEPS = 15


class Outcomes(NamedTuple):
    """The outcomes of many strings: 6 candidates, a compound and a new word."""

    word_ids: np.ndarray
    """(strings, 6)."""
    offsets: np.ndarray
    """(strings, 8) the part of each score that has no weight; -inf for an impossible outcome."""
    features: dict[str, np.ndarray]
    """(strings, 8) each."""


def iter_string_batches(strings: list[str]):
    """Yield arrays of indices into `strings`, each of strings of similar length."""
    order = np.argsort([len(string) for string in strings], kind="stable")
    return (order[batch] for batch in iter_slices(len(strings), _BATCH_SIZE))


def collect_outcomes(resolver: Resolver, strings: list[str], encodings) -> Outcomes:
    """Compute the features of the outcomes that `resolver` ranks highest for alphabetic `strings`.

    The features of the encoder's (strings, dim) `encodings` are 0 where the resolver would skip it.
    """
    scorer, shape = resolver.scorer, (len(strings), NEW_WORD + 1)
    outcomes = Outcomes(
        np.zeros((len(strings), CANDIDATE_COUNT), int), np.zeros(shape, np.float32), {}
    )

    def set_features(features, index):
        for name, values in features.items():
            if name not in outcomes.features:
                outcomes.features[name] = np.zeros(shape, np.float32)
            outcomes.features[name][index] = values

    for rows in iter_string_batches(strings):
        batch_strings = [strings[row] for row in rows]
        features = scorer.compute_features(batch_strings)
        candidate_scores = np.where(
            features.is_possible, scorer.score_features(features.candidates), -np.inf
        )
        top = (
            np.arange(len(rows))[:, None],
            (-candidate_scores).argsort(axis=1)[:, :CANDIDATE_COUNT],
        )
        scores = np.full((len(rows), NEW_WORD + 1), -np.inf)
        scores[:, :COMPOUND] = candidate_scores[top]
        scores[:, NEW_WORD] = scorer.score_new_words(batch_strings, features)
        outcomes.word_ids[rows] = features.word_ids[top]
        for name, values in features.candidates.items():
            set_features(
                {name: np.broadcast_to(values, candidate_scores.shape)[top]},
                (rows, slice(COMPOUND)),
            )
        set_features(features.new_word, (rows, NEW_WORD))
        compounds = {}
        for index, (row, string) in enumerate(zip(rows, batch_strings, strict=True)):
            derivation = features.derivations.get(index)
            compound, penalty = select_compound(
                scorer, string, derivation, *scores[index, ::NEW_WORD]
            )
            if compound:
                compounds[index] = compound
                scores[index, COMPOUND:] = compound.score, scores[index, NEW_WORD] - penalty
                outcomes.offsets[row, NEW_WORD] = -penalty
                set_features(compound.features, (row, COMPOUND))
        outcomes.offsets[rows] += np.where(scores > -np.inf, 0, -np.inf)
        vectors = np.zeros((*scores.shape, encodings.shape[1]), np.float32)
        vectors[:, :COMPOUND] = resolver.embeddings.get_rows(
            outcomes.word_ids[rows].ravel()
        ).reshape(len(rows), COMPOUND, -1)
        if compounds:
            vectors[list(compounds), COMPOUND] = resolver.embed_compounds(list(compounds.values()))[
                0
            ]
        vectors[:, NEW_WORD] = encodings[rows]
        is_close = scores > scores.max(axis=1, keepdims=True) - AMBIGUITY_MARGIN
        is_encoded = is_close[:, NEW_WORD] | (is_close.sum(axis=1) > 1)
        for name, values in resolver.compute_encoder_features(vectors).items():
            set_features({name: values * is_encoded[:, None]}, (rows, slice(NEW_WORD)))
    return outcomes


def fit_weights(outcomes: Outcomes, is_correct, example_weights, weights, fixed_names=()):
    """Return the weights that maximize the weighted log probability of the correct outcomes.

    Args:
        outcomes: the features of each string's outcomes.
        is_correct: (strings, 8). A string may have several correct outcomes.
        example_weights: (strings,).
        weights: the initial weights by name, toward which the fit is regularized.
        fixed_names: the features whose weights stay as they are.
    """
    offsets = outcomes.offsets + sum(weights[n] * outcomes.features.get(n, 0) for n in fixed_names)
    names = [name for name in outcomes.features if name not in fixed_names]
    matrix = sparse.hstack(
        [sparse.csc_array(outcomes.features[n].reshape(-1, 1)) for n in names]
    ).tocsr()
    initial = np.array([weights.get(name, 0.0) for name in names])
    example_weights = example_weights * (is_correct & (offsets > -40)).any(axis=1)

    def evaluate(vector):
        scores = offsets + (matrix @ vector).reshape(offsets.shape)
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        probabilities = odds / odds.sum(axis=1, keepdims=True)
        correct = (probabilities * is_correct).sum(axis=1, keepdims=True) + 1e-9
        loss = (
            -example_weights @ np.log(correct[:, 0])
            + _L2_PENALTY * ((vector - initial) ** 2).sum() / 2
        )
        errors = (probabilities - probabilities * is_correct / correct) * example_weights[:, None]
        return loss, matrix.T @ errors.ravel() + _L2_PENALTY * (vector - initial), probabilities

    # Newton's method, with the softmax's Fisher matrix for the Hessian and a backtracking search.
    vector, (loss, gradient, probabilities) = initial, evaluate(initial)
    row_sums = sparse.kron(sparse.eye_array(len(offsets)), np.ones((1, offsets.shape[1])), "csr")
    for _ in range(_MAX_NEWTON_STEPS):
        weighted = matrix.multiply(probabilities.reshape(-1, 1).astype(np.float32)).tocsr()
        means = (row_sums @ weighted).toarray()
        scaled = weighted.multiply(example_weights.repeat(offsets.shape[1])[:, None]).tocsr()
        hessian = (matrix.T @ scaled).toarray() - means.T @ (means * example_weights[:, None])
        step = np.linalg.solve(hessian + _L2_PENALTY * np.eye(len(names)), gradient)
        for fraction in 0.5 ** np.arange(8):
            if (trial := evaluate(vector - fraction * step))[0] < loss:
                break
        gain = loss - trial[0]
        vector, (loss, gradient, probabilities) = vector - fraction * step, trial
        if gain < 3e-4 * loss:
            break
    return weights | {name: round(float(w), 3) for name, w in zip(names, vector, strict=True)}
