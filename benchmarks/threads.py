"""Measure skip-gram throughput on one core, on all cores, and next to a busy process.

python benchmarks/threads.py CORPUS

The configurations alternate, one shard each, so that load on a shared machine affects them equally.
"""

import contextlib
import functools
import statistics
import subprocess
import sys
import time

from measure import create_parser, print_row

from spellvec.core.settings.base_settings import CorpusReaderOptions
from spellvec.core.settings.static_settings import Word2VecSettings
from spellvec.core.system import get_core_count, map_parallel
from spellvec.methods.word2vec.prediction_stage import PredictionStage
from spellvec.text.corpus import read_corpus
from spellvec.text.corpus_sources import read_chunks
from spellvec.text.tokenizer import Tokenizer
from spellvec.training.compiled_pretokens import CompiledPretokenIndexer
from spellvec.training.loop import Run
from spellvec.training.progress import Progress

ROUND_COUNT = 20
INDEPENDENT_RUNS_ROW = "a separate run on each core, which is all that this machine can give"


@contextlib.contextmanager
def run_busy_process():
    """Keep one core busy with a subprocess for the duration of the block."""
    code = "print(flush=True)\nwhile True: pass"
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        try:
            yield
        finally:
            process.kill()


def measure_throughput(stage, step):
    """Run one step of `stage`, and return the words per second."""
    start = time.perf_counter()
    return stage.run_step(step).word_count / (time.perf_counter() - start)


def main():
    parser = create_parser(__doc__)
    parser.add_argument("corpus")
    chunks, progress = (
        read_chunks(parser.parse_args().corpus, CorpusReaderOptions()),
        Progress(quiet=True),
    )
    cores, idle = get_core_count(), contextlib.nullcontext
    cases = {
        "one thread": (1, idle),
        "a thread a core": (cores, idle),
        "the same, beside a busy process": (cores, run_busy_process),
        "eight threads a core": (8 * cores, idle),
    }
    with read_corpus(
        chunks, Tokenizer(), 5, progress.show_bar("reading"), CompiledPretokenIndexer
    ) as corpus:
        options = {"epochs": 5, "sample": 1e-4}
        settings = Word2VecSettings.resolve(options, corpus.token_count, len(corpus.words), "cpu")
        stages = {
            name: PredictionStage(corpus, settings, Run("cpu", threads, progress))
            for name, (threads, _) in cases.items()
        }
        runs = [Run("cpu", 1, progress) for _ in range(cores)]
        independent_stages = [PredictionStage(corpus, settings, run) for run in runs]
        rates = {name: [] for name in [*cases, INDEPENDENT_RUNS_ROW]}
        for step in range(ROUND_COUNT + 1):
            for name, (_, background_load) in cases.items():
                with background_load():
                    rates[name].append(measure_throughput(stages[name], step))
            measure_stage = functools.partial(measure_throughput, step=step)
            rates[INDEPENDENT_RUNS_ROW].append(sum(map_parallel(measure_stage, independent_stages)))
    for name, case_rates in rates.items():
        ratios = [rate / base for rate, base in zip(case_rates, rates["one thread"], strict=True)]
        print_row(
            name,
            words_a_second=round(statistics.median(case_rates[1:])),
            against_one_thread=statistics.median(ratios[1:]),
        )


if __name__ == "__main__":
    main()
