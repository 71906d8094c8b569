import itertools
import threading
import time

import numpy as np
import pytest
import torch

import spellvec
from spellvec import SpellvecError
from spellvec.core.settings.static_settings import Word2VecSettings
from spellvec.kernels import task_queue
from spellvec.methods.word2vec.batch import SPAN_LENGTH, Objective, SpanBatch, SubwordBags
from spellvec.methods.word2vec.cpu_backend import CpuBackend
from spellvec.methods.word2vec.gpu_backend import GpuBackend
from spellvec.methods.word2vec.prediction_stage import PredictionStage, _sample_windows
from spellvec.training.static.shard_sampler import ShardSampler

VOCABULARY_SIZE = 60
DIM = 70
MAX_WINDOW = 3
VARIANTS = [
    {"cbow": cbow, "loss": loss}
    for cbow in (False, True)
    for loss in ("negative-sampling", "nce", "softmax")
]


def compute_reference_loss(inputs, outputs, objective, batch):
    """Compute the papers' objectives with autograd, one center word at a time."""
    loss, word_ids, line_ids = 0, batch.word_ids, batch.line_ids
    for span, start in enumerate(batch.starts):
        for center in range(start + MAX_WINDOW, start + MAX_WINDOW + SPAN_LENGTH):
            window = int(batch.windows[span])
            context = {
                center + offset: 1 if objective.cbow else (MAX_WINDOW + 1) / (2 * window)
                for offset in range(-window, window + 1)
                if offset and line_ids[center + offset] == line_ids[center] >= 0
            }
            if not context:
                continue
            hidden, targets = inputs[word_ids[center]], context
            if objective.cbow:
                total = sum(weight * inputs[word_ids[index]] for index, weight in context.items())
                # word2vec applies the whole gradient of the mean to each context word.
                hidden = total + (total / sum(context.values()) - total).detach()
                targets = {center: 1.0}
            scores = outputs @ hidden + torch.tensor(objective.score_biases)
            for index, weight in targets.items():
                if objective.softmax:
                    loss -= weight * scores.log_softmax(0)[word_ids[index]]
                else:
                    positive = scores[word_ids[index]].sigmoid().log()
                    negative = (-scores[batch.negatives[span].tolist()]).sigmoid().log().sum()
                    loss -= weight * (positive + objective.negative_weight * negative)
    return loss


@pytest.fixture(params=itertools.product([False, True], repeat=2), ids="cbow, softmax = {}".format)
def single_round(request):
    """An objective, a batch of one round of three spans, and the initial embeddings."""
    cbow, softmax = request.param
    rng = np.random.default_rng(0)
    ones = np.ones(VOCABULARY_SIZE, np.float32)
    objective = Objective(
        cbow=cbow,
        softmax=softmax,
        max_window=MAX_WINDOW,
        spans_per_round=4,
        spans_per_task=1,
        negative_count=VOCABULARY_SIZE if softmax else 3,
        negative_weight=0.7,
        max_score_change=1e9,
        score_biases=np.float32(not softmax) * rng.random(VOCABULARY_SIZE, np.float32),
        input_lr_factors=ones,
        output_lr_factors=ones,
    )
    padding = (MAX_WINDOW, MAX_WINDOW + SPAN_LENGTH)
    line_ids = np.repeat(np.int32([0, 1, 2, 3]), [15, 1, 19, 5])
    batch = SpanBatch(
        word_ids=np.pad(rng.integers(VOCABULARY_SIZE, size=40, dtype=np.int32), padding),
        line_ids=np.pad(line_ids, padding, constant_values=-1),
        starts=np.array([32, 0, 16]),
        windows=np.array([2, 3, 1]),
        negatives=np.arange(VOCABULARY_SIZE, dtype=np.int32)[None]
        if softmax
        else rng.integers(VOCABULARY_SIZE, size=(3, 3), dtype=np.int32),
        learning_rates=np.float32([0.1]),
    )
    shape = VOCABULARY_SIZE, DIM
    state = {name: rng.normal(0, 0.3, shape).astype(np.float32) for name in ("inputs", "outputs")}
    return objective, batch, state


def create_numba_backend(objective, bags=None):
    return CpuBackend(objective, bags, DIM, threads=2)


def create_torch_backend(objective, bags=None):
    return GpuBackend(objective, bags, DIM, "cpu")


def compute_updates(backend, batch, state):
    """Return (2, vocabulary, dim): how `batch` changes the input and output embeddings."""
    backend.load_state(state)
    backend.train_batch(batch, list)
    return np.array([rows - state[name] for name, rows in backend.get_state().items()])


def create_stage(corpus, run, **options):
    settings = Word2VecSettings.resolve(options, corpus.token_count, len(corpus.words), "cpu")
    return PredictionStage(corpus, settings, run)


@pytest.mark.parametrize("create_backend", [create_numba_backend, create_torch_backend])
def test_a_round_is_one_gradient_step_on_the_reference_loss(create_backend, single_round):
    objective, batch, state = single_round
    tensors = {name: torch.tensor(rows, requires_grad=True) for name, rows in state.items()}
    expected = compute_reference_loss(*tensors.values(), objective, batch)
    expected.backward()

    backend = create_backend(objective)
    backend.load_state(state)
    assert backend.train_batch(batch, list)[0] == pytest.approx(expected.item(), rel=1e-3)
    for name, rows in backend.get_state().items():
        np.testing.assert_allclose((state[name] - rows) / 0.1, tensors[name].grad, atol=0.02)


def test_backends_agree_on_step_clipping_and_subword_updates(single_round):
    objective, batch, state = single_round
    rng = np.random.default_rng(1)
    bags = SubwordBags(
        rng.integers(VOCABULARY_SIZE, size=3 * VOCABULARY_SIZE, dtype=np.int32),
        3 * np.arange(VOCABULARY_SIZE + 1),
        rng.random(VOCABULARY_SIZE, np.float32),
    )
    unclipped = objective._replace(
        input_lr_factors=rng.random(VOCABULARY_SIZE, np.float32),
        output_lr_factors=rng.random(VOCABULARY_SIZE, np.float32),
    )
    clipped = unclipped._replace(max_score_change=0.2)

    numba_updates = compute_updates(create_numba_backend(clipped, bags), batch, state)
    torch_updates = compute_updates(create_torch_backend(clipped, bags), batch, state)
    unclipped_updates = compute_updates(create_numba_backend(unclipped, bags), batch, state)
    np.testing.assert_allclose(numba_updates, torch_updates, atol=1e-3)
    assert np.linalg.norm(numba_updates) < 0.8 * np.linalg.norm(unclipped_updates)


@pytest.mark.parametrize(
    ("method", "options"),
    [
        *(("word2vec", variant) for variant in VARIANTS),
        ("fasttext", {}),
        ("fasttext", {"cbow": True}),
        ("glove", {"epochs": 15}),
    ],
)
def test_each_method_learns_the_topics(corpus_file, tiny, topic_purity, method, options):
    model = spellvec.train(corpus_file, method, **tiny | options)
    losses = model.provenance.report[f"{method}_loss"]
    assert len(losses) == (tiny | options)["epochs"]
    assert losses[-1] < losses[0]
    assert topic_purity(model) > 0.9


@pytest.mark.parametrize(
    ("method", "options"),
    [("word2vec", {}), ("word2vec", {"cbow": True}), ("fasttext", {}), ("glove", {})],
)
def test_a_seed_gives_the_same_bytes_for_any_thread_count(tmp_path, monkeypatch, method, options):
    monkeypatch.setattr("spellvec.networks.devices.get_core_count", lambda: 16)
    word_ids = np.random.default_rng(0).zipf(1.2, (3000, 20)) % 5000  # gives many spans per round
    texts = [" ".join(f"w{word_id}" for word_id in line) for line in word_ids]
    options = options | {"dim": 16, "epochs": 1, "min_count": 1, "device": "cpu", "quiet": True}

    def train_weights(threads, seed):
        directory = tmp_path / f"{threads}-{seed}"
        spellvec.train(texts, method, output=directory, threads=threads, seed=seed, **options)
        return (directory / "weights.safetensors").read_bytes()

    assert train_weights(1, 0) == train_weights(2, 0) == train_weights(16, 0) != train_weights(2, 1)


@pytest.mark.parametrize("threads", [1, 5])
def test_every_task_runs_once_and_after_the_previous_phase(threads):
    phase_starts = np.repeat([0, 7, 8, 20], [7, 1, 12, 3])
    finished_tasks, callback_threads = [], []

    def run_worker(thread, counters):
        while (task := task_queue.take_task(counters, phase_starts, 10)) >= 0:
            assert set(range(phase_starts[task])) <= set(finished_tasks)
            time.sleep(task % 3 / 1000)
            finished_tasks.append(task)
            task_queue.finish_task(counters)
        return task

    task_queue.run_tasks(
        run_worker, threads, lambda: callback_threads.append(threading.current_thread())
    )
    assert sorted(finished_tasks) == list(range(len(phase_starts)))
    assert callback_threads == [threading.current_thread()]


@pytest.mark.parametrize("cbow", [False, True])
def test_each_distance_has_the_mean_weight_of_word2vec(cbow):
    settings = Word2VecSettings.resolve({"cbow": cbow}, 1000, 100, "cpu")
    windows = _sample_windows(settings, np.linspace(0, 1, 3000, endpoint=False))
    weights = 1 if cbow else 6 / (2 * windows)
    means = [np.mean(weights * (windows >= distance)) for distance in range(1, 7)]
    assert means == pytest.approx([1, 0.8, 0.6, 0.4, 0.2, 0], abs=0.01)


@pytest.mark.parametrize(
    ("options", "relative_probabilities"),
    [
        ({"noise_power": 0}, [1, 1, 1, 1, 1]),
        ({"noise_power": 0.5}, [9, 4, 1, 1, 1]),
        ({}, [27, 8, 1, 1, 1]),
        ({"noise_power": 1}, [81, 16, 1, 1, 1]),
    ],
)
def test_noise_power_sets_the_distribution_of_negatives(
    open_corpus, run, options, relative_probabilities
):
    corpus = open_corpus([" ".join(["a"] * 81 + ["b"] * 16 + ["c", "d", "e"])] * 400)
    stage = create_stage(corpus, run, dim=8, sample=0, epochs=48, negative=5, **options)
    negatives = stage._build_batch(0)[0].negatives.ravel()
    expected = np.divide(relative_probabilities, sum(relative_probabilities))
    assert np.bincount(negatives) / len(negatives) == pytest.approx(expected, abs=0.01)
    expected_biases = np.log(np.array([81, 16, 1, 1, 1]) / 100 / (5 * expected))
    assert stage._objective.score_biases == pytest.approx(expected_biases, rel=1e-5)


def test_shared_rows_get_the_same_updates_in_one_task_or_in_several(single_round):
    objective, batch, state = single_round
    batch = batch._replace(learning_rates=np.float32([1e-3]))  # makes the step order negligible
    actual, expected = (
        compute_updates(create_numba_backend(objective._replace(spans_per_task=size)), batch, state)
        for size in (2, 1)
    )
    np.testing.assert_allclose(actual / 1e-3, expected / 1e-3, atol=0.1)


def test_a_task_holds_consecutive_spans_and_a_round_holds_whole_tasks(open_corpus, run):
    word_ids = np.random.default_rng(0).integers(3000, size=(2003, 37))
    corpus = open_corpus([" ".join(f"w{word_id}" for word_id in line) for line in word_ids])
    stage = create_stage(corpus, run, dim=8, sample=0, epochs=48)
    task_size, (batch, _) = stage._objective.spans_per_task, stage._build_batch(0)
    assert task_size > 1
    assert stage._objective.spans_per_round % task_size == 0
    span_indices = batch.starts // SPAN_LENGTH
    assert (span_indices % task_size == np.arange(len(span_indices)) % task_size).all()


def test_divergence_stops_the_run(corpus_file, tiny):
    with pytest.raises(SpellvecError, match=r"diverged.*`learning_rate`"):
        spellvec.train(corpus_file, "glove", learning_rate=1e30, **tiny)


def test_a_nan_in_the_embeddings_stops_the_run(open_corpus, lines, run):
    stage = create_stage(open_corpus(lines), run, dim=8)
    stage.get_state()["outputs"][7, 3] = np.nan
    with pytest.raises(SpellvecError, match="NaN"):
        run.train("word2vec", stage)


@pytest.mark.parametrize("method", ["word2vec", "fasttext"])
@pytest.mark.parametrize(
    "options", [{"window": 40}, {"negative": 50}, {"cbow": True, "window": 40}]
)
def test_extreme_settings_are_stable(corpus_file, tiny, topic_purity, method, options):
    assert topic_purity(spellvec.train(corpus_file, method, **tiny, **options)) > 0.9


def test_keep_state_saves_the_raw_embeddings(corpus_file, tiny, tmp_path):
    spellvec.train(
        corpus_file, "glove", output=tmp_path / "m", keep_state=True, refine=False, **tiny
    )
    model = spellvec.load(tmp_path / "m")
    state = model.training_state
    assert np.array_equal(model.vectors, state["inputs"] + state["outputs"])


def test_fasttext_stores_only_the_rows_of_its_ngrams(subword_model):
    hashes, _ = subword_model.ngrams.hash_words(subword_model.words)
    assert subword_model.buckets.tolist() == sorted(set(hashes))
    assert subword_model.most_similar("orchestras", topn=1)[0][0] == "orchestra"


def test_an_epoch_shuffles_every_line_and_subsamples_frequent_words(open_corpus, lines):
    corpus = open_corpus(lines)

    def read_epoch(sampler, epoch):
        steps = range(epoch * sampler.steps_per_epoch, (epoch + 1) * sampler.steps_per_epoch)
        return np.concatenate([sampler.read_shard(step).word_ids for step in steps])

    sampler = ShardSampler(corpus, sample=0, seed=0, shard_size=2000)
    assert np.array_equal(np.bincount(read_epoch(sampler, 0)), corpus.counts)
    assert not np.array_equal(read_epoch(sampler, 0), read_epoch(sampler, 1))
    sampler = ShardSampler(corpus, sample=1e-3, seed=0, shard_size=2000)
    expected_count = sampler.subsampled_counts[0]
    assert np.bincount(read_epoch(sampler, 0))[0] == pytest.approx(expected_count, rel=0.2)
    assert expected_count < corpus.counts[0] / 5


def test_a_word_list_is_rejected_for_lack_of_context(topics):
    with pytest.raises(SpellvecError, match="context never crosses a line"):
        spellvec.train(iter(topics[0] * 9), "word2vec", quiet=True)
