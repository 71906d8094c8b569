"""Benchmark resuming after kills, a tenfold corpus, and two processes. Prints JSON lines.

python benchmarks/scale.py kills --train "word2vec corpus.txt" --work DIR
python benchmarks/scale.py growth --train "word2vec --epochs 3" --corpus corpus.txt --work DIR
python benchmarks/scale.py processes --train "word2vec corpus.txt" --work DIR
"""

import contextlib
import random
import shlex
import subprocess
import sys
import time
from pathlib import Path

from measure import measure_process, print_row, run_benchmarks

ATTEMPT_COUNT = 20


def build_command(args, output_name, *options):
    """Return the Python arguments of a training run that writes to `output_name` in --work."""
    output = Path(args.work, output_name)
    return ["-m", "spellvec", "train", *shlex.split(args.train), "-o", output, "--quiet", *options]


def benchmark_kills(args):
    """Kill and resume a run repeatedly, and compare its files with an uninterrupted run's.

    Each attempt is killed at a random time after its first checkpoint; every fourth, at start-up.
    """
    start = time.perf_counter()
    every_step = "--checkpoint-seconds", "0"
    measure_process(build_command(args, "whole", "--overwrite", *every_step))
    max_delay, rng = (time.perf_counter() - start) / ATTEMPT_COUNT, random.Random(0)
    checkpoints, kill_count = Path(args.work, "killed.checkpoints"), 0

    def get_checkpoint_mtime():
        with contextlib.suppress(OSError):
            return max((p.stat().st_mtime_ns for p in checkpoints.glob("*.safetensors")), default=0)

    command = [sys.executable, *build_command(args, "killed", "--resume", *every_step)]
    for attempt in range(ATTEMPT_COUNT):
        previous_mtime = get_checkpoint_mtime()
        process = subprocess.Popen(command)
        while attempt % 4 and get_checkpoint_mtime() == previous_mtime and process.poll() is None:
            time.sleep(0.005)
        time.sleep(rng.uniform(0, max_delay))
        process.kill()
        kill_count += process.wait() != 0
    measure_process(build_command(args, "killed", "--resume"))
    whole, resumed = (
        {path.name: path.read_bytes() for path in Path(args.work, name).iterdir()}
        for name in ("whole", "killed")
    )
    file_names = sorted(path.name for path in Path(args.work).iterdir())
    print_row("kills", kills=kill_count, same_bytes=whole == resumed, left=file_names)


def benchmark_growth(args):
    """Train on the corpus repeated 10 times. A tenfold --min-count keeps the vocabulary equal."""
    Path(args.work).mkdir(parents=True, exist_ok=True)
    larger = Path(args.work, "larger.txt")
    with larger.open("wb") as file:
        for _ in range(10):
            file.write(Path(args.corpus).read_bytes())
    for times, corpus in ((1, args.corpus), (10, larger)):
        command = build_command(args, "grown", corpus, "--min-count", str(5 * times), "--overwrite")
        print_row(f"corpus × {times}", **measure_process(command))


def benchmark_processes(args):
    """Compare the time and the similarity score of one process and of two under torchrun."""
    import spellvec

    torchrun = "-m torch.distributed.run --nnodes 1 --master-addr 127.0.0.1 --nproc-per-node 2"
    for name, launcher in (("one process", ""), ("two processes", torchrun)):
        figures = measure_process([*launcher.split(), *build_command(args, name, "--overwrite")])
        (scores,) = spellvec.evaluate(Path(args.work, name), tasks="similarity").values()
        print_row(name, seconds=figures["seconds"], similarity=scores["similarity"]["score"])


if __name__ == "__main__":
    run_benchmarks(
        __doc__,
        {"kills": benchmark_kills, "growth": benchmark_growth, "processes": benchmark_processes},
        train="arguments of spellvec train, without -o",
        corpus="plain text file",
        work="new output directory",
    )
