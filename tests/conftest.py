import contextlib
import functools
import os
import random
import signal
from pathlib import Path

import hypothesis
import numpy as np
import pytest
from click.testing import CliRunner

import spellvec
from spellvec.cli.main import commands
from spellvec.core.settings.base_settings import CorpusReaderOptions
from spellvec.text.corpus import read_corpus
from spellvec.text.corpus_sources import read_chunks
from spellvec.text.tokenizer import Tokenizer
from spellvec.training.loop import Run
from spellvec.training.progress import Progress

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60
)
hypothesis.settings.load_profile("seeded")

TOPICS = (
    "river ocean water island harbour sailing fisherman beach wave current",
    "violin piano melody concert orchestra singer rhythm trumpet chorus guitar",
    "économie market banking finance trade inflation budget taxes profit rtx4090",
    "tiger rabbit monkey zebra giraffe leopard elephant squirrel donkey beaver",
)


def pytest_configure():
    """Fail if SPELLVEC_TEST_DATA has no data, because its tests would pass vacuously."""
    if (directory := os.environ.get("SPELLVEC_TEST_DATA")) is None:
        return
    for subdirectory in ("data/downloads", "data/corpora"):
        if not any(path.is_file() for path in Path(directory, subdirectory).rglob("*")):
            raise pytest.UsageError(
                f"SPELLVEC_TEST_DATA is {directory!r}, which has no files in {subdirectory}. Set "
                "it to the directory of published data, or unset it to skip those tests."
            )


@pytest.fixture(scope="session", autouse=True)
def _default_interrupt_handler():
    """A shell starts background jobs with SIGINT ignored, and training would respect that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPELLVEC_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def test_data():
    if "SPELLVEC_TEST_DATA" not in os.environ:
        pytest.skip("SPELLVEC_TEST_DATA does not name the directory of published data")
    return Path(os.environ["SPELLVEC_TEST_DATA"])


@pytest.fixture(scope="session")
def topics():
    return [topic.split() for topic in TOPICS]


@pytest.fixture(scope="session")
def lines(topics):
    """Lines of random words, each from a single topic."""
    rng = random.Random(0)
    return [" ".join(rng.choices([*rng.choice(topics), "the"], k=12)) for _ in range(1500)]


@pytest.fixture(scope="session")
def corpus_file(tmp_path_factory, lines):
    path = tmp_path_factory.mktemp("corpus") / "topics.txt"
    path.write_text("\n".join(lines), "utf-8")
    return path


@pytest.fixture(scope="session")
def topic_purity(topics):
    """Return a function for the fraction of each word's top 3 neighbors that share its topic."""

    def compute_purity(model):
        return np.mean(
            [
                neighbor in topic
                for topic in topics
                for word in topic
                for neighbor, _ in model.most_similar(word, topn=3)
            ]
        )

    return compute_purity


@pytest.fixture(scope="session")
def tiny():
    return {"dim": 24, "epochs": 4, "sample": 0, "quiet": True, "device": "cpu"}


@pytest.fixture(scope="session")
def character_directory(tmp_path_factory, corpus_file, tiny):
    directory = tmp_path_factory.mktemp("models") / "character"
    spellvec.train(corpus_file, output=directory, steps=60, batch_size=128, **tiny)
    return directory


@pytest.fixture(scope="session")
def character_model(character_directory):
    return spellvec.load(character_directory)


@pytest.fixture(scope="session")
def table_model(corpus_file, tiny):
    return spellvec.train(corpus_file, "word2vec", **tiny)


@pytest.fixture(scope="session")
def subword_model(corpus_file, tiny):
    return spellvec.train(corpus_file, "fasttext", buckets=5000, **tiny)


@pytest.fixture(scope="session")
def sentences(topics):
    """Sentences in which each word after the first is determined by the previous word."""
    rng = random.Random(0)
    spans = [(rng.choice(topics), rng.randrange(10), rng.randrange(4, 9)) for _ in range(1200)]
    return [" ".join((topic * 2)[start : start + length]) + " ." for topic, start, length in spans]


@pytest.fixture(scope="session")
def train_language_model(sentences, table_model):
    def train(method, **options):
        # A tiny BERT learns little more than the topic of a passage, so each must have only one.
        corpus = sorted(sentences) if method == "bert" else sentences
        if method == "bert":
            options.setdefault("learning_rate", 0.015)
        if method == "cove":
            corpus, options["vectors"] = [(line, line.upper()) for line in sentences], table_model
        defaults = {
            "dim": 32,
            "epochs": 6 if method == "bert" else 3,
            "batch_size": 256,
            "dropout": 0.05,
            "quiet": True,
            "device": "cpu",
            "threads": 1,
        }
        return spellvec.train(corpus, method, **defaults | options)

    return train


@pytest.fixture(scope="session")
def language_directory(tmp_path_factory, train_language_model):
    @functools.cache
    def get_directory(method):
        path = tmp_path_factory.mktemp("models") / method
        train_language_model(method, output=path)
        return path

    return get_directory


@pytest.fixture(scope="session")
def language_model(language_directory):
    return functools.cache(lambda method: spellvec.load(language_directory(method)))


@pytest.fixture
def open_corpus():
    with contextlib.ExitStack() as stack:

        def open_source(source, min_count=1, reader_options=None, **options):
            chunks = read_chunks(source, reader_options or CorpusReaderOptions())
            no_progress = contextlib.nullcontext(lambda count: None)
            return stack.enter_context(
                read_corpus(chunks, Tokenizer(), min_count, no_progress, **options)
            )

        yield open_source


@pytest.fixture
def run():
    return Run("cpu", 2, Progress(quiet=True))


@pytest.fixture(scope="session")
def cli():
    def invoke(*arguments, input=None):
        return CliRunner().invoke(
            commands, list(map(str, arguments)), input, catch_exceptions=False
        )

    return invoke
