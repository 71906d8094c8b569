import collections
import math

import numpy as np
import pytest

import spellvec
from spellvec.core.settings.static_settings import GloveSettings
from spellvec.kernels.simd import allocate_padded_matrix
from spellvec.methods.glove import cooccurrences, glove_gpu
from spellvec.methods.glove.cooccurrences import CELL_DTYPE, count_cooccurrences
from spellvec.methods.glove.glove_gpu import GloveGpuBackend
from spellvec.methods.glove.glove_parameters import GloveParameters
from spellvec.methods.glove.glove_training import GloveStage, _train_block
from spellvec.models.table_vectors import TableVectors
from spellvec.models.word_vectors import Vocabulary
from spellvec.training.loop import Run


def test_counts_over_many_shards_match_a_direct_count(open_corpus, run, monkeypatch):
    monkeypatch.setattr(cooccurrences, "_PAIRS_PER_SHARD", 5000)
    rng = np.random.default_rng(0)
    lines = [[f"w{word}" for word in rng.zipf(1.3, rng.integers(1, 15)) % 300] for _ in range(600)]
    corpus, expected = open_corpus(lines), collections.Counter()
    for line in lines:
        for i, word in enumerate(line):
            for j in range(max(i - 3, 0), min(i + 4, len(line))):
                if i != j:
                    expected[word, line[j]] += 1 / abs(i - j)

    actual = {}
    with count_cooccurrences(corpus, GloveSettings(window=3, sample=0), run) as matrix:
        words = dict(zip(matrix.word_rows.tolist(), corpus.words, strict=True))
        for stratum in range(matrix.partition_count):
            cells, offsets = matrix.read_stratum(stratum)
            for field in ("word", "context"):  # threads rely on blocks sharing no row
                blocks = [set(block) for block in np.split(cells[field], offsets[1:-1])]
                assert sum(map(len, blocks)) == len(set().union(*blocks))
            for word, context, log_count, weight in cells.tolist():
                assert (words[word], words[context]) not in actual
                actual[words[word], words[context]] = math.exp(log_count)
                assert weight == pytest.approx(min(math.exp(log_count) / 10, 1) ** 0.75, rel=1e-4)
    assert actual == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("x_max", "alpha", "expected_weights"),
    [
        (16, 1, [1 / 16, 1 / 4, 1]),
        (16, 0.5, [1 / 4, 1 / 2, 1]),
        (16, 0, [1, 1, 1]),
        (4, 0.5, [1 / 2, 1, 1]),
        (64, 0.5, [1 / 8, 1 / 4, 1 / 2]),
    ],
)
def test_x_max_and_alpha_weight_the_loss_of_each_count(tiny, x_max, alpha, expected_weights):
    lines = ["a b"] + ["c d"] * 4 + ["e f"] * 16
    options = tiny | {"epochs": 1, "min_count": 1, "learning_rate": 1e-9, "dim": 512}
    model = spellvec.train(lines, "glove", x_max=x_max, alpha=alpha, **options)
    # The scores are still about zero when each cell is visited, so its error is its log count.
    expected_loss = np.mean(0.5 * np.array(expected_weights) * np.log([1, 4, 16]) ** 2)
    assert model.provenance.report["glove_loss"] == pytest.approx([expected_loss], rel=1e-3)


def test_the_gpu_backend_learns_and_restores_its_state(
    open_corpus, lines, run, topic_purity, monkeypatch
):
    monkeypatch.setattr(
        glove_gpu, "GloveGpuBackend", lambda parameters, _: GloveGpuBackend(parameters, "cpu")
    )
    corpus, settings = open_corpus(lines), GloveSettings(dim=24, sample=0)
    with count_cooccurrences(corpus, settings, run) as matrix:
        stage, resumed_stage = (
            GloveStage(corpus, matrix, settings, Run("cuda", 1, run.progress)) for _ in range(2)
        )
        run.train("glove", stage)
        state = stage.get_state()
        resumed_stage.load_state(state)
        assert resumed_stage.run_step(0) == stage.run_step(0)
    model = TableVectors(Vocabulary(words=corpus.words), state["inputs"] + state["outputs"])
    assert topic_purity(model) > 0.9


def test_the_cpu_and_gpu_steps_agree_on_cells_that_share_no_row():
    rng, row_count, dim = np.random.default_rng(0), 12, 20
    cells = np.zeros(row_count, CELL_DTYPE)
    cells["word"], cells["context"] = rng.permutation(row_count), rng.permutation(row_count)
    cells["log_count"], cells["weight"] = rng.normal(2, 1, row_count), rng.random(row_count)
    parameters = [
        GloveParameters(
            allocate_padded_matrix(row_count, dim), 1 + rng.random((row_count, 4), "f4")
        )
        for _ in range(2)
    ]
    for side in parameters:
        side.vectors[:, :dim] = rng.normal(0, 0.3, (row_count, dim))
    initial_vectors, backend = parameters[0].vectors.copy(), GloveGpuBackend(parameters, "cpu")

    loss = _train_block(*parameters, np.float32(0.15), np.float32(1 / dim), cells)
    assert backend.train_cells(np.empty(0, CELL_DTYPE), 0.15, dim) == 0
    assert backend.train_cells(cells, 0.15, dim) == pytest.approx(loss, rel=1e-5)
    assert abs(parameters[0].vectors - initial_vectors).max() > 0.01
    for expected, actual in zip(parameters, backend.parameters, strict=True):
        np.testing.assert_allclose(actual.vectors, expected.vectors, atol=1e-5)
        np.testing.assert_allclose(actual.scalars, expected.scalars, atol=1e-5)


@pytest.mark.parametrize("rate", [5, 1e4])
def test_a_diverged_run_is_not_saved(lines, tiny, tmp_path, rate):
    with pytest.raises(spellvec.SpellvecError, match="Lower `learning_rate`"):
        spellvec.train(lines, "glove", output=tmp_path / "model", learning_rate=rate, **tiny)
    assert not (tmp_path / "model").exists()


def test_a_high_loss_from_large_counts_or_large_initial_vectors_is_not_divergence(lines, tiny):
    model = spellvec.train(["a c g t n " * 50] * 200, "glove", **tiny)
    assert model.provenance.report["glove_curve"][0] > 10
    vectors = np.random.default_rng(0).normal(size=(3, tiny["dim"])).astype(np.float32)
    vectors[0] *= 30
    base_model = TableVectors(Vocabulary(words=["the", "river", "piano"]), vectors)
    assert len(spellvec.train(lines, "glove", init=base_model, **tiny)) == 41
