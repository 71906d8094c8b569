"""The result types of `evaluate`, and the warning about low vocabulary coverage."""

from collections.abc import Iterator
from typing import NotRequired, TypedDict

_MIN_IN_VOCABULARY_FRACTION = 0.5


class Measure(TypedDict):
    """One model's result on one measure."""

    score: float | None
    """None if the model covers too few items."""
    interval: NotRequired[list[float] | None]
    """The lower and upper limits of the 95% bootstrap interval. A perplexity has none."""
    coverage: NotRequired[float]
    """The fraction of the items that have vectors."""
    in_vocabulary: NotRequired[float]
    """The fraction of the items whose words are all in the vocabulary."""


Results = dict[str, dict[str, Measure]]
"""Keyed by model name, then by measure name."""


def is_well_covered(score: Measure) -> bool:
    """Return whether enough items are in the vocabulary for `score` to be informative."""
    return bool(score.get("in_vocabulary", 1) >= _MIN_IN_VOCABULARY_FRACTION)


def iter_coverage_warnings(results: Results) -> Iterator[str]:
    """Yield one warning for each model that has a measure with low vocabulary coverage."""
    for model, scores in results.items():
        uncovered = [
            f"{measure} ({score['in_vocabulary']:.0%})"
            for measure, score in scores.items()
            if not (is_well_covered(score) or measure.startswith("features-"))
        ]
        if uncovered:
            yield (
                f"Low coverage: the vocabulary of {model} contains under half of the items of "
                f"{', '.join(uncovered)}, so those scores are unreliable. For another language or "
                "domain, pass your own --pairs."
            )
