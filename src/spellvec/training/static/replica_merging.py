"""Static models under torchrun: each process trains a replica, and they merge periodically."""

import math
from typing import Any, Protocol

from spellvec.core.arrays import Arrays
from spellvec.text.corpus import Corpus
from spellvec.training.distributed import ProcessGroup
from spellvec.training.loop import Run, Stage, StepResult

_TOKENS_PER_ROW_PER_MERGE = 4


class StaticStage(Stage, Protocol):
    """A stage whose weight matrices can be merged in place."""

    def get_weights(self) -> list[Any]:
        """Return the live weight matrices, as arrays or as tensors on their device."""


def train_static_stage(run: Run, name: str, stage: StaticStage, corpus: Corpus) -> None:
    """Call `run.train`; several processes merge at an interval that costs less than training."""
    tokens_per_merge = _TOKENS_PER_ROW_PER_MERGE * run.world.size * len(corpus.words)
    interval = max(round(tokens_per_merge * stage.steps_per_epoch / corpus.token_count), 1)
    run.train(name, MergedStage(stage, run.world, interval) if run.world.size > 1 else stage)


class MergedStage:
    """A `Stage` whose step is `interval` steps of `stage`, followed by a merge of the replicas."""

    def __init__(self, stage: StaticStage, world: ProcessGroup, interval: int) -> None:
        import torch

        self._stage = stage
        self._world = world
        self._interval = interval
        self.steps_per_epoch = math.ceil(stage.steps_per_epoch / interval)
        self.steps = self.steps_per_epoch * (stage.steps // stage.steps_per_epoch)
        self._weights = list(map(torch.as_tensor, stage.get_weights()))
        self._merged = [matrix.clone() for matrix in self._weights]

    def run_step(self, step: int) -> StepResult:
        """Train the local replica, and then combine the row updates of all processes."""
        epoch, index = divmod(step, self.steps_per_epoch)
        epoch_length = self._stage.steps_per_epoch
        steps = range(epoch * epoch_length, (epoch + 1) * epoch_length)[index * self._interval :]
        results = list(map(self._stage.run_step, steps[: self._interval]))
        for matrix, merged in zip(self._weights, self._merged, strict=True):
            # Parallel updates of a row are averaged, and orthogonal ones are summed.
            deltas = matrix - merged
            sum_of_squares = self._world.all_reduce(deltas.norm(dim=1).square())
            square_of_sum = self._world.all_reduce(deltas).norm(dim=1).square()
            scales = sum_of_squares / square_of_sum.maximum(sum_of_squares).clamp(min=1e-30)
            matrix.copy_(merged.addcmul_(deltas, scales[:, None]))
        return StepResult(*map(sum, zip(*results, strict=True)))

    def get_state(self) -> Arrays:
        return self._stage.get_state()

    def load_state(self, state: Arrays) -> None:
        self._stage.load_state(state)
        self._merged = [matrix.clone() for matrix in self._weights]
