"""Check a GPU, and time it beside 1 to 16 cores: python benchmarks/gpu.py CORPUS

Runs the GPU tests, then trains each static method on both devices at the same settings. CORPUS is
English text of ten million words or more. A rate is that of the last stage of training alone.
With --rounds it needs no GPU: it trains on the CPU, in the CPU's rounds and in a GPU's larger ones.
"""

import argparse
import itertools
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from measure import print_row

import spellvec
from spellvec.core.system import get_core_count
from spellvec.methods.word2vec import prediction_stage

TESTS = Path(__file__).parents[1] / "tests" / "training" / "test_gpu.py"
WORD2VEC = {"min_count": 5, "sample": 1e-4, "epochs": 5, "quiet": True}
METHODS = {
    "skip-gram": ["word2vec"],
    "CBOW": ["word2vec", "--cbow"],
    "fastText": ["fasttext"],
    "GloVe": ["glove"],
    "BiCharaConv base": ["bicharaconv", "--size", "base"],
}


def run_training(corpus, arguments, *, scored):
    with tempfile.TemporaryDirectory() as directory:
        model, start = Path(directory, "model"), time.perf_counter()
        command = [sys.executable, "-m", "spellvec", "train", *arguments, corpus, "-o", model]
        process = subprocess.run(command, capture_output=True, text=True, check=False)
        if process.returncode:
            return {"failed": process.stderr[-1000:]}
        figures = {
            "seconds": time.perf_counter() - start,
            "words_per_second": re.findall(r"([\d,]+) words/s", process.stderr)[-1],
        }
        if scored:
            figures["similarity"] = score_similarity(model)
        return figures


def score_similarity(model):
    (scores,) = spellvec.evaluate(model, tasks="similarity").values()
    return scores["similarity"]["score"]


def compare_rounds(corpus):
    round_spans = prediction_stage._choose_spans_per_round
    for cbow, as_on_gpu in itertools.product((False, True), repeat=2):

        def choose_round_spans(words, spans, *, on_gpu, as_on_gpu=as_on_gpu):
            return round_spans(words, spans, on_gpu=as_on_gpu)

        with mock.patch.object(prediction_stage, "_round_spans", choose_round_spans):
            model = spellvec.train(corpus, "word2vec", cbow=cbow, device="cpu", **WORD2VEC)
        print_row(
            "CBOW" if cbow else "skip-gram",
            gpu_rounds=as_on_gpu,
            similarity=score_similarity(model),
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--devices", nargs="+", choices=["cuda", "cpu"], default=["cuda", "cpu"])
    parser.add_argument("--rounds", action="store_true")
    arguments = parser.parse_args()
    if arguments.rounds:
        compare_rounds(arguments.corpus)
        return
    if "cuda" in arguments.devices:
        print_row("tests", status=subprocess.call([sys.executable, "-m", "pytest", "-q", TESTS]))
    for threads in (n for n in (16, 8, 4, 2, 1) if n <= get_core_count()):
        options = ["word2vec", "--device", "cpu", "--threads", str(threads), "--epochs", "3"]
        print_row(
            "skip-gram", threads=threads, **run_training(arguments.corpus, options, scored=False)
        )
    for name, method_arguments in METHODS.items():
        for device in arguments.devices:
            figures = run_training(
                arguments.corpus, [*method_arguments, "--device", device], scored=True
            )
            print_row(name, device=device, **figures)


if __name__ == "__main__":
    main()
