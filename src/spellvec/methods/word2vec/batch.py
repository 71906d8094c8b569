"""The inputs that the CPU and GPU backends of skip-gram and CBOW share, and their terms.

- A *span* is SPAN_LENGTH consecutive *center words*, which share one window size and one draw of
  negative samples. Its *context* is those words plus one window on either side.
- A *target* is a word that is predicted, by its output embedding. A *source* is a word that
  predicts, by its input embedding. Skip-gram's sources are the centers and its positive targets
  the context; CBOW's are the reverse.
- A *task* is a run of consecutive spans that one CPU thread trains in order.
- A *round* is a group of tasks that all start from the same embeddings. Their updates are added in
  a fixed order, so the result does not depend on the thread count.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from spellvec.core.arrays import Arrays, Floats, Ints

SPAN_LENGTH = 16


class Objective(NamedTuple):
    """The loss and step-size parameters, which are constant for a whole run."""

    cbow: bool
    softmax: bool
    """Use the full softmax; the negatives are then the whole vocabulary."""
    max_window: int
    """A skip-gram pair has the weight (max_window + 1) / (2 × the window of its span)."""
    spans_per_round: int
    spans_per_task: int
    """Within a task, each span sees the updates of the spans before it."""
    negative_count: int
    """Negative samples per span, shared by all its centers."""
    negative_weight: float
    """The weight of each negative sample per positive pair."""
    max_score_change: float
    """Steps are clipped to this estimate of their effect on a score: the learning rate × the summed
    absolute errors × the mean squared norm of the span's hidden vectors."""
    score_biases: Floats
    """(vocabulary,): a fixed bias that is added to each target word's score."""
    input_lr_factors: Floats
    """(vocabulary,): the learning-rate factor of each input embedding."""
    output_lr_factors: Floats
    """(vocabulary,): the learning-rate factor of each output embedding."""


class SpanBatch(NamedTuple):
    """One corpus shard, split into spans."""

    word_ids: Ints
    """(tokens,), padded at both ends."""
    line_ids: Ints
    """(tokens,): the line of each token; negative in the padding."""
    starts: Ints
    """(spans,): the token index that lies `max_window` before each span's first center."""
    windows: Ints
    """(spans,): the window size of each span."""
    negatives: Ints
    """(spans, negative_count) word IDs; under the softmax, one row serves all spans."""
    learning_rates: Floats
    """(rounds,)"""


class SubwordBags(NamedTuple):
    """For each word, the input rows whose mean is its vector: its word row and its n-gram rows.

    The means are computed once per batch and trained like plain word vectors. Each row then gets
    the updates of its words, as it would have in fastText one occurrence at a time.
    """

    indices: Ints
    """The rows of word `w` are `indices[offsets[w] : offsets[w + 1]]`."""
    offsets: Ints
    lr_factors: Floats
    """(input rows,): the fraction of its words' updates that each row receives."""


class EmbeddingBackend(Protocol):
    """The input and output embeddings on one device, and the step that updates them."""

    weights: list[Any]
    """The live input and output embeddings, as arrays or as tensors on their device."""

    def train_batch(self, batch: SpanBatch, callback: Callable[[], object]) -> list[float]:
        """Train on `batch`, and return the summed loss and the summed weight of its examples.

        `callback` is called once, while other threads or the GPU are computing.
        """

    def get_state(self) -> Arrays:
        """Return the embeddings in host memory, under the keys `inputs` and `outputs`."""

    def load_state(self, state: Arrays) -> None:
        """Overwrite the leading rows of the embeddings with `inputs` and `outputs` of `state`."""
