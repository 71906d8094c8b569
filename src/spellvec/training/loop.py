"""The training loop. A batch is a function of the seed and the step, so resuming is exact."""

import dataclasses
import json
import math
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, cast

import numpy as np
from numpy.typing import NDArray

from spellvec.core.arrays import Arrays
from spellvec.errors import SpellvecError
from spellvec.io.signals import SignalDeferral
from spellvec.models.provenance import Report
from spellvec.models.word_vectors import WordVectors
from spellvec.training.checkpoints import Checkpoints
from spellvec.training.distributed import ProcessGroup
from spellvec.training.progress import Progress

_LOSS_CURVE_POINTS = 25
_FINAL_CHECKPOINT_MIN_SECONDS = 120.0
"""A shorter stage writes no final checkpoint; signals stay deferred until its result is saved."""


class StepResult(NamedTuple):
    """The statistics of one step, for the progress bar and the loss curve."""

    loss: float
    """Summed over the step's examples."""
    example_count: float
    word_count: int


class Stage(Protocol):
    """A unit of training that runs in numbered steps, and can be checkpointed between them."""

    steps: int
    steps_per_epoch: int

    def run_step(self, step: int) -> StepResult:
        """Train on the batch of `step`, which depends only on the seed and `step`."""

    def get_state(self) -> Arrays:
        """Return the arrays that a checkpoint must store."""

    def load_state(self, state: Arrays) -> None:
        """Restore a result of `get_state`."""


@dataclasses.dataclass
class Run:
    """The context of a method's `train`: the device, extra inputs, and the loop for its stages."""

    device: str
    threads: int
    progress: Progress
    world: ProcessGroup = dataclasses.field(default_factory=ProcessGroup)
    checkpoints: Checkpoints | None = None
    base_model: WordVectors | None = None
    """The model to initialize from, or to build on."""
    validation_lines: list[str] | None = None
    spellings: Sequence[tuple[str, str]] = ()
    """The user's (misspelling, word) pairs."""
    report: Report = dataclasses.field(default_factory=Report)
    signals: SignalDeferral = dataclasses.field(default_factory=SignalDeferral)
    """Active while the run holds training progress that is not on disk."""

    def train(self, name: str, stage: Stage) -> None:
        """Run all steps of `stage`, resuming from the checkpoint called `name` if there is one."""
        checkpoints, log = self.checkpoints, self.progress.log_message
        # The summed loss and the example count, per epoch and per equal interval of the stage.
        totals = np.zeros((math.ceil(stage.steps / stage.steps_per_epoch), 2))
        curve = np.zeros((min(stage.steps, _LOSS_CURVE_POINTS), 2))
        first_step = 0
        if checkpoints and (checkpoint := checkpoints.load(name)):
            first_step, state = checkpoint
            totals, curve = state.pop("loss_totals"), state.pop("loss_curve")
            stage.load_state(state)
            log(f"{name}: resuming after step {first_step:,} of {stage.steps:,}")
        start_time = save_time = time.monotonic()
        interval_seconds = checkpoints.interval_seconds if checkpoints else math.inf
        if checkpoints and first_step < stage.steps:
            self.signals.start()
        with self.progress.show_bar(name, stage.steps, first_step) as advance:
            for step in range(first_step, stage.steps):
                local_result = stage.run_step(step)
                is_due = time.monotonic() - save_time >= interval_seconds
                local = np.array([*local_result, bool(self.signals.pending_signal), is_due], float)
                loss, example_count, word_count, is_stopping, is_due = self.world.all_reduce(local)
                if not math.isfinite(loss):
                    raise SpellvecError(
                        f"Training diverged: the {name} loss became NaN or exploded at step "
                        f"{step + 1:,} of {stage.steps:,}. Lower `learning_rate`."
                    )
                epoch, epoch_step = divmod(step, stage.steps_per_epoch)
                totals[epoch] += loss, example_count
                curve[step * len(curve) // stage.steps] += loss, example_count
                mean_loss = totals[epoch, 0] / max(totals[epoch, 1], 1)
                advance(word_count, mean_loss)
                is_last = step + 1 == stage.steps
                if len(totals) > 1 and (is_last or epoch_step + 1 == stage.steps_per_epoch):
                    log(f"{name}: epoch {epoch + 1} of {len(totals)}, loss {mean_loss:.4f}")
                if is_last and checkpoints:  # so that a later failure does not lose this stage
                    is_long = time.monotonic() - start_time > _FINAL_CHECKPOINT_MIN_SECONDS
                    is_due = self.world.broadcast(bool(is_due or is_long))
                if checkpoints and (is_stopping or is_due):
                    losses = {"loss_totals": totals, "loss_curve": curve}
                    checkpoints.save(name, step + 1, stage.get_state() | losses)
                    save_time = time.monotonic()
                    if is_stopping or is_last:
                        self._stop_if_signaled()
        means = [sums[:, 0] / np.maximum(sums[:, 1], 1) for sums in (totals, curve)]
        self.report.add_losses(name, *(mean.round(5).tolist() for mean in means))

    def compute_checkpointed[T: NDArray[Any]](self, name: str, compute: Callable[[], T]) -> T:
        """Return `compute()`, cached in the checkpoint `name` so that a resumed run skips it."""
        if self.checkpoints and (checkpoint := self.checkpoints.load(name)):
            _, state = checkpoint
            self.report.update(json.loads(state["report"].tobytes()))
            return cast(T, state["outcome"])
        result = compute()
        if self.checkpoints:
            self.signals.start()
            report = np.frombuffer(json.dumps(self.report).encode(), np.uint8)
            self.checkpoints.save(name, 0, {"outcome": result, "report": report})
            self._stop_if_signaled()
        return result

    def _stop_if_signaled(self) -> None:
        """End the deferral after a checkpoint, and raise if any process has received a signal."""
        self.signals.stop()
        if any(self.world.all_gather(self.signals.pending_signal)):
            raise KeyboardInterrupt("Stopped at a checkpoint. Pass `resume=True` to continue.")


def compute_linear_decay(step: float, steps: int, warmup_fraction: float = 0.0) -> float:
    """Return the learning-rate factor at `step`: a linear warm-up, then a linear decay to zero."""
    if step / steps < warmup_fraction:
        return (step + 1) / (warmup_fraction * steps + 1)
    return (1 - step / steps) / (1 - warmup_fraction)
