"""Measure the gain from pre-training one small model. Prints JSON lines.

python benchmarks/pretraining.py gpt corpus.txt --tasks DIR --seconds 120
python benchmarks/pretraining.py cove train.en train.de --tasks DIR --seconds 120

The model is pre-trained once, for --seconds. It and an untrained copy are then fine-tuned with the
same settings on each task; the seed determines the rows, their order and the new weights. CoVe and
ELMo are built on `en` in both cases, so the gain excludes `en`. The CoVe run also scores `en` alone
with the same head.
"""

import itertools
import statistics
import time
from pathlib import Path
from unittest import mock

import torch
from measure import create_parser, print_row

import spellvec
from spellvec.training.loop import Run

METHODS = {"cove": {"vectors": "en"}, "elmo": {"init": "en"}, "gpt": {}, "bert": {}}
# For each subdirectory of --tasks: the evaluation file and the training options. The row counts are
# small, since pre-training is expected to help most with little data.
TASKS = {
    "pos": ("dev.tsv", {"rows": 1000, "epochs": 5}),
    "trec": ("test.tsv", {"rows": 1000, "epochs": 5}),
    "sst2": ("dev.tsv", {"rows": 8000, "epochs": 1}),
}


def pretrain_model(args, seconds):
    """Train for `seconds` with default settings, with the learning rate scheduled by wall time."""

    def train_for_duration(run, name, stage):
        if not seconds:
            return
        stage.run_step(0)  # the first step includes device initialization
        schedule, start, results = stage.get_lr_factor, time.monotonic(), []
        stage.get_lr_factor = lambda _: schedule(progress * stage.steps)
        while (progress := (time.monotonic() - start) / seconds) < 1:
            results.append(stage.run_step(len(results) + 1))
        last = results[-len(results) // 20 :]
        print_row(
            f"{name}: pre-training",
            device=run.device,
            seconds=seconds,
            steps=len(results),
            epochs=len(results) / stage.steps_per_epoch,
            loss=statistics.mean(result.loss for result in last),
        )

    with (
        mock.patch.object(Run, "train", train_for_duration),
        # Scoring held-out text can take as long as a short run.
        mock.patch("spellvec.training.sequence_batches._MAX_HELD_OUT_WORDS", 0),
    ):
        options = METHODS[args.method] | {"device": args.device, "threads": args.threads}
        return spellvec.train(args.corpus, args.method, quiet=True, **options)


def finetune_and_score(model, task, seed, args):
    """Fine-tune `model` on `task`, and return its validation accuracy."""
    validation_file, options = TASKS[task]
    predictor = spellvec.finetune(
        model,
        args.tasks / task / "train.tsv",
        valid=args.tasks / task / validation_file,
        head="lstm",  # with this head, all transformer layers are trained
        seed=seed,
        device=args.device,
        threads=args.threads,
        quiet=True,
        **options,
    )
    return predictor.provenance.report["held_out"]["accuracy"]


def main():
    parser = create_parser(__doc__)
    parser.add_argument("method", choices=METHODS)
    parser.add_argument("corpus", nargs="+", type=Path)
    parser.add_argument("--tasks", type=Path, required=True, help="has a subdirectory per task")
    parser.add_argument("--only", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--seconds", type=float, default=120.0, help="pre-training time")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--threads", type=int)
    args = parser.parse_args()
    torch.backends.cuda.enable_cudnn_sdp(False)  # it would build a plan for each batch shape

    models = {
        "untrained": pretrain_model(args, 0),
        "pre-trained": pretrain_model(args, args.seconds),
    }
    if args.method == "cove":
        models["static"] = spellvec.load("en")
    for task in args.only:
        scores = {name: [] for name in models}
        for seed, (name, model) in itertools.product(range(args.seeds), models.items()):
            scores[name].append(finetune_and_score(model, task, seed, args))
            print_row(f"{args.method}: {task}, {name}, seed {seed}", accuracy=scores[name][-1])
        means = {name: statistics.mean(values) for name, values in scores.items()}
        print_row(
            f"{args.method}: {task}",
            **means,
            gain=means["pre-trained"] - means["untrained"],
            spread=max(max(values) - min(values) for values in scores.values()),
        )


if __name__ == "__main__":
    main()
