"""The training stage that the language models share."""

from collections.abc import Mapping
from typing import Any

from torch import nn

from spellvec.contextual.language_model import LanguageModel
from spellvec.core.settings.language_model_settings import NetworkSettings
from spellvec.training.loop import Run
from spellvec.training.network_stage import NetworkStage
from spellvec.training.optimizers import CPU_REFRESH_INTERVAL, MuonAdam
from spellvec.training.sequence_batches import ShardedBatches

_WARMUP_FRACTION = 0.02
_DECAY_FRACTION = 0.7


class LanguageStage(NetworkStage):
    """Trains by `MuonAdam` a network whose `forward` maps the arrays of a batch to their loss."""

    max_grad_norm = 1.0

    def __init__(
        self,
        network: nn.Module,
        batches: ShardedBatches[Any],
        settings: NetworkSettings,
        run: Run,
        adam_rates: Mapping[str, float],
        weight_decay: float = 0.05,
        refresh_interval: int = CPU_REFRESH_INTERVAL,
    ) -> None:
        lr = settings.learning_rate
        optimizer = MuonAdam(network, lr, run.device, adam_rates, weight_decay, refresh_interval)
        super().__init__(network, optimizer, run, settings.seed)
        self.batches = batches
        self.steps, self.steps_per_epoch = batches.steps, batches.steps_per_epoch

    def get_lr_factor(self, step: int) -> float:
        """Return the factor of a trapezoidal schedule: linear warm-up, plateau, linear decay."""
        warmup_factor = (step + 1) / (_WARMUP_FRACTION * self.steps + 1)
        return min(warmup_factor, 1, (1 - step / self.steps) / _DECAY_FRACTION)

    def compute_loss(self, step: int) -> tuple[Any, int]:
        tensors = map(self.to_tensor, self.get_batch(step))
        with self.enable_mixed_precision():
            return self.network(*tensors), self.batches.words_per_batch

    def get_batch(self, step: int) -> Any:
        """Return the batch of `step`, as the arrays that the network's `forward` takes."""
        return self.batches[step]


def report_held_out_scores(model: LanguageModel, lines: list[str], run: Run) -> None:
    """Score `model` on the held-out `lines`, log the scores, and add them to `run.report`."""
    if lines and run.world.is_main:
        scores = {name: round(score, 4) for name, score in model.score_text(lines).items()}
        run.report["held_out"] = scores
        summary = ", ".join(f"{name} {score:g}" for name, score in scores.items())
        run.progress.log_message(f"held-out text: {summary}")
