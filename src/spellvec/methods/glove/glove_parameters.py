"""The parameter layout that GloVe's CPU and GPU steps share."""

from typing import Any, NamedTuple

BIAS = 0
"""This and the next two are the columns of `GloveParameters.scalars`."""
BIAS_SQUARES = 1
"""AdaGrad's sum of the squared gradients of the bias."""
VECTOR_SQUARES = 2
"""AdaGrad's sum of the squared gradients of the vector, as one mean over its dimensions."""
MAX_GRADIENT = 100.0


class GloveParameters(NamedTuple):
    """The word or the context parameters, ordered by partition so threads share no cache line."""

    vectors: Any
    """(rows, padded dim), an array or a tensor."""
    scalars: Any
    """(rows, 4): BIAS, BIAS_SQUARES, VECTOR_SQUARES and padding."""
