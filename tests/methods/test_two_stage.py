"""The default two-stage recipe of BiCharaConv."""

import dataclasses
import itertools
import random
import tracemalloc

import numpy as np
import pytest
import torch

import spellvec
from spellvec.core.arrays import normalize_rows, sum_bags
from spellvec.core.settings.encoder_settings import BiCharaConvSettings, EncoderSettings
from spellvec.methods.bicharaconv import encoder_training
from spellvec.methods.bicharaconv.assembly import assemble_model
from spellvec.methods.bicharaconv.encoder_export import export_encoder, load_encoder_network
from spellvec.methods.bicharaconv.encoder_factory import build_network
from spellvec.methods.bicharaconv.encoder_training import FittingStage, WordDataset
from spellvec.methods.bicharaconv.paper_encoder import PaperConfig, PaperEncoder
from spellvec.methods.bicharaconv.ridge_initialization import initialize_from_regression
from spellvec.models.table_vectors import TableVectors
from spellvec.models.word_vectors import Vocabulary
from spellvec.spelling.default_edits import build_default_edit_model
from spellvec.spelling.spelling_model import SpellingModel
from spellvec.text.alphabet import Alphabet
from spellvec.training import network_stage

WORDS = ["a", "tiger", "", "économie", "猫", "x" * 70]


def test_nearest_neighbor_of_a_misspelling_is_its_correction(character_model, topic_purity):
    corrections = {
        "orchestar": "orchestra",
        "economie": "économie",
        "elefant": "elephant",
        "harbor": "harbour",
    }
    assert {word: character_model.most_similar(word)[0][0] for word in corrections} == corrections
    assert topic_purity(character_model) > 0.9


def test_provenance_records_settings_and_report(character_model):
    provenance = character_model.provenance
    unset = {name for name, value in provenance.settings.items() if value is None}
    corpus_options = {"column", "sheet", "language", "phrase_list"}
    assert unset == {"init", "spellings", "schedule", "refine", *corpus_options}
    assert provenance.settings["size"] == "small"
    assert len(provenance.corpus["sha256"]) == 64
    assert torch.__version__.startswith(provenance.versions["torch"])
    assert provenance.report["frequency_bands"]["1-41"]["cosine"] > 0.9
    assert torch.__path__[0].encode() not in character_model.encoder.graph


@torch.no_grad()
def test_torch_network_loaded_from_onnx_gives_the_same_vectors(character_model):
    encoder = character_model.encoder
    network = load_encoder_network(encoder)
    single_bucket = network(torch.from_numpy(encoder.alphabet.encode_characters(WORDS)))
    many_buckets = network(
        *(torch.from_numpy(encoder.alphabet.encode_characters([word])) for word in WORDS)
    )
    np.testing.assert_allclose(single_bucket, encoder.encode(WORDS), atol=1e-5)
    np.testing.assert_allclose(many_buckets, single_bucket, atol=1e-5)


@torch.no_grad()
def test_paper_encoder_round_trips_through_onnx():
    alphabet = Alphabet.from_words(WORDS[:4])
    character_ids = torch.from_numpy(alphabet.encode_characters(WORDS))
    network = PaperEncoder(PaperConfig(letters=alphabet.size, dim=8, channels=16, bilinear=False))
    network(character_ids)  # updates the batch normalization statistics
    encoder = export_encoder(network, alphabet)
    np.testing.assert_allclose(encoder.encode(WORDS), network(character_ids), atol=0.03)
    np.testing.assert_allclose(
        encoder.encode(WORDS), load_encoder_network(encoder)(character_ids), atol=1e-5
    )


@pytest.mark.parametrize("keep_table", ["quantised", "all", "none"])
def test_keep_table_selects_the_vectors_of_vocabulary_words(character_model, run, keep_table):
    encoder, words = character_model.encoder, ["river", "tiger", "piano"]
    encoded = encoder.encode(words)
    targets = spellvec.from_vectors(words, encoded * np.float32([[1], [-1], [1]]))
    model = assemble_model(
        targets, encoder, SpellingModel(build_default_edit_model(words)), keep_table, run
    )
    assert run.report["frequency_bands"]["1-3"]["cosine"] == 0.333
    assert model.has_resolver == (keep_table != "none")
    expected = encoded if keep_table == "none" else targets.vectors
    np.testing.assert_allclose(model.embed(words), expected, atol=0.02 * (keep_table != "all"))
    if keep_table == "none":
        np.testing.assert_array_equal(model["tigre"], encoder.encode(["tigre"])[0])


def test_init_learns_new_words_and_preserves_existing_vectors(character_model, topics, tiny):
    rng = random.Random(0)
    lines = [" ".join(rng.choices([*topics[1], "zorblax"], k=8)) for _ in range(200)]
    model = spellvec.train(
        lines, init=character_model, steps=30, batch_size=128, **tiny | {"epochs": 20}
    )
    assert set(model.words) == {*character_model.words, "zorblax"}
    assert model.most_similar("zorblax")[0][0] in topics[1]
    assert (model.embed(topics[0]) * character_model.embed(topics[0])).sum(1).min() > 0.95
    with pytest.raises(spellvec.SpellvecError, match="Drop `dim`"):
        spellvec.train(lines, init=character_model, dim=300)


def test_triplet_objective_learns_topics_in_stage_one(corpus_file, tiny, topic_purity):
    model = spellvec.train(
        corpus_file,
        objective="triplet",
        bilinear=False,
        keep_table="all",
        steps=1,
        **tiny | {"epochs": 8},
    )
    assert topic_purity(model) > 0.9


@pytest.fixture
def make_stage(topics, run):
    def build_stage(device="cpu", **options):
        words = [word for topic in topics for word in topic]
        settings = BiCharaConvSettings.resolve(
            {"dim": len(words), "batch_size": 400, "steps": 10, **options},
            10_000,
            len(words),
            device,
        )
        alphabet = Alphabet.from_words(words)
        network = build_network(settings, alphabet, len(words))
        dataset = WordDataset(words, np.eye(len(words), dtype=np.float32), np.ones(len(words)))
        return FittingStage(
            network,
            alphabet,
            dataset,
            build_default_edit_model(words),
            settings,
            dataclasses.replace(run, device=device),
        ), words

    return build_stage


@pytest.mark.parametrize("typo_rate", [0, 0.2, 0.6])
def test_typo_rate_is_the_fraction_of_misspelled_samples(make_stage, typo_rate):
    stage, words = make_stage(typo_rate=typo_rate)
    assert (
        stage.sample_batch(3)[0] == stage.sample_batch(3)[0] != stage.sample_batch(4)[0]
        or not typo_rate
    )
    assert np.mean([word not in words for word in stage.sample_batch(3)[0]]) == pytest.approx(
        typo_rate, rel=0.25
    )


@pytest.mark.parametrize("is_distillation", [False, True])
@pytest.mark.parametrize(("count_power", "expected_ratio"), [(0, 1), (0.5, 4), (1, 16)])
def test_count_power_sets_the_sampling_distribution(
    run, monkeypatch, is_distillation, count_power, expected_ratio
):
    """1,000 words are 16 times as frequent as 1,000 others, once the top count is capped."""
    words = list(map("".join, itertools.product("abcdefghijklm", repeat=3)))[:2000]
    vocabulary = Vocabulary(words=words, counts=np.repeat([9000, 160, 10], [1, 999, 1000]))
    vectors = normalize_rows(np.random.default_rng(0).normal(size=(2000, 8)).astype(np.float32))
    model, edit_model = TableVectors(vocabulary, vectors), build_default_edit_model(words)
    options = {"dim": 8, "count_power": count_power, "batch_size": 4000, "patterns": False}
    settings, stages = EncoderSettings.resolve(options, 0, len(words), "cpu"), []
    monkeypatch.setattr(type(run), "train", lambda self, name, stage: stages.append(stage))
    monkeypatch.setattr(encoder_training, "export_encoder", lambda network, alphabet: None)
    if is_distillation:
        encoder_training.fit_to_teacher(model, edit_model, settings, run)
    else:
        encoder_training.fit_encoder(model, words, edit_model, settings, run)
    _, word_ids = stages[0].sample_batch(0)
    assert (word_ids < 1000).sum() / (word_ids >= 1000).sum() == pytest.approx(expected_ratio, 0.01)


@pytest.mark.parametrize(
    "device",
    [
        "cpu",
        pytest.param(
            "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
        ),
    ],
)
def test_stage_two_learns_in_bfloat16(make_stage, monkeypatch, device):
    monkeypatch.setattr(network_stage, "has_fast_bfloat16", lambda device: True)
    stage, _ = make_stage(device)
    losses = [stage.run_step(step).loss for step in range(3)]
    assert losses[-1] < 0.8 * losses[0]


@pytest.mark.parametrize("dim", [8, 300])
def test_ridge_initialization_fits_the_targets(dim):
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("aeioubdgklmnrst"), size)) for size in [5, 7, 12] * 40]
    targets, alphabet = (
        normalize_rows(rng.normal(size=(len(words), dim)).astype("f4")),
        Alphabet.from_words(words),
    )
    torch.manual_seed(0)
    network = build_network(EncoderSettings.resolve({"dim": dim}, 0, 120, "cpu"), alphabet, 120)

    def compute_mean_cosine():
        vectors = network(torch.from_numpy(alphabet.encode_characters(words))).detach().numpy()
        return (vectors * targets).sum(axis=1).mean()

    assert compute_mean_cosine() < 0.2
    initialize_from_regression(network, alphabet, words, targets, rng.uniform(1, 3, len(words)))
    assert compute_mean_cosine() > 0.85


def test_sum_bags_does_not_copy_a_strided_matrix():
    embeddings, indices = np.ones((50_000, 40), np.float32)[:, :30], np.arange(6)
    tracemalloc.start()
    sums = sum_bags(embeddings, indices, np.ones(6, np.float32), np.array([0, 2, 6]))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert sums[:, 0].tolist() == [2, 4]
    assert peak < embeddings.nbytes / 10


def test_cached_trace_is_alphabet_independent_and_has_no_weights(tmp_path, monkeypatch):
    def build_for_words(words):
        alphabet = Alphabet.from_words(words)
        settings = EncoderSettings.resolve({"dim": 12}, 0, len(words), "cpu")
        return build_network(settings, alphabet, len(words)), alphabet

    first, second = (
        build_for_words(["cat", "dog"]),
        build_for_words(["économie", "жук", "ψυχή", "ship"]),
    )
    monkeypatch.setenv("SPELLVEC_CACHE", str(tmp_path / "fresh"))
    fresh = export_encoder(*second)
    monkeypatch.setenv("SPELLVEC_CACHE", str(tmp_path / "used"))
    export_encoder(*first)
    monkeypatch.setattr(torch.onnx, "export", None)
    assert export_encoder(*second).graph == fresh.graph
    (trace,) = (tmp_path / "used" / "traces").iterdir()
    assert trace.stat().st_size < 100_000
