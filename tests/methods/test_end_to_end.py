"""`--recipe end-to-end`: an encoder trained directly on text."""

import itertools
import types

import numpy as np
import pytest
import torch

import spellvec
from spellvec import SpellvecError
from spellvec.core.arrays import normalize_rows
from spellvec.core.settings.encoder_settings import BiCharaConvSettings
from spellvec.methods.bicharaconv.encoder_export import load_encoder_network, load_or_build_network
from spellvec.methods.bicharaconv.end_to_end import EndToEndStage
from spellvec.training import progress
from spellvec.training.network_stage import use_torch_threads
from spellvec.training.static.postprocessing import refine_embeddings

WIKI_COUNTS = 17_000_000, 80_000


def resolve_settings(token_count, word_count, device="cpu", **options):
    return BiCharaConvSettings.resolve(
        {"recipe": "end-to-end", **options}, token_count, word_count, device
    )


@pytest.fixture
def make_stage(open_corpus, lines, run):
    corpus = open_corpus(lines)

    def build_stage(**options):
        options = {"dim": 24, "sample": 0, "batch_size": 660, "steps": 20} | options
        settings = resolve_settings(corpus.token_count, len(corpus.words), **options)
        torch.manual_seed(0)
        network, alphabet = load_or_build_network(None, settings, corpus.words)
        return EndToEndStage(network, alphabet, corpus, settings, run)

    with use_torch_threads(1):
        yield build_stage


@pytest.mark.parametrize(
    "options",
    [
        {"steps": 20},
        {"steps": 40, "patterns": False},
        {"steps": 60, "size": "paper-pooled", "learning_rate": 3e-3},
    ],
    ids=["small", "no-patterns", "paper-pooled"],
)
def test_end_to_end_training_learns_topics_without_static_embeddings(
    corpus_file, tiny, topic_purity, options
):
    model = spellvec.train(corpus_file, recipe="end-to-end", threads=1, **tiny, **options)
    accuracy = model.provenance.report["held_out_triplets_in_order"]
    assert accuracy["after"] > accuracy["before"] + 0.1
    assert topic_purity(model) > 0.8
    assert model.is_pure_encoder
    assert not model.has_resolver
    with torch.no_grad():
        torch_vectors = load_encoder_network(model.encoder)(
            torch.from_numpy(model.encoder.alphabet.encode_characters(["tiger"]))
        )
    np.testing.assert_allclose(torch_vectors[0], model["tiger"], atol=1e-4)


def test_paper_size_uses_the_papers_hyperparameters():
    paper = resolve_settings(*WIKI_COUNTS, size="paper")
    assert (paper.epochs, paper.batch_size, paper.learning_rate) == (200, 550, 1e-4)
    assert (paper.margin, paper.gamma, paper.typo_rate, paper.refine) == (0.4, 0.1, 0, False)
    fast = resolve_settings(*WIKI_COUNTS, size="paper", schedule="fast")
    assert fast.batch_size > paper.batch_size


def test_default_schedule_depends_on_corpus_size():
    large, small = resolve_settings(*WIKI_COUNTS), resolve_settings(200_000, 4000)
    assert (large.size, large.schedule, large.keep_table) == ("small", "fast", "none")
    assert small.epochs > large.epochs
    assert small.batch_size < large.batch_size


@pytest.mark.parametrize("options", [{}, {"size": "paper-pooled"}], ids=["small", "paper-pooled"])
def test_encode_words_preserves_input_order(make_stage, options):
    stage = make_stage(**options)
    stage.network.eval()
    words = ["orchestra", "a", "x" * 40, *(f"tiger{'s' * (n % 7)}" for n in range(32))]
    unbatched = torch.cat([stage.encode_words([word]) for word in words])
    torch.testing.assert_close(
        stage.encode_words(words), unbatched, atol=0.03, rtol=0
    )  # allows for bfloat16


def test_typo_loss_reduces_the_distance_between_typos_and_words(make_stage):
    words, typos = ["river", "piano", "trade", "zebra"], ["rievr", "paino", "tarde", "zbera"]

    def compute_distance(typo_rate):
        stage = make_stage(typo_rate=typo_rate, contrast=0, steps=30)
        for step in range(stage.steps):
            stage.run_step(step)
        return 1 - (stage.encode_words(words) * stage.encode_words(typos)).sum(1).mean().item()

    assert compute_distance(1) < compute_distance(0) / 2


def test_refine_output_matches_refine_embeddings(make_stage, open_corpus, lines):
    stage, corpus = make_stage(), open_corpus(lines)
    stage.network.blocks.register_forward_hook(
        lambda *arguments: features.append(arguments[2].float())
    )
    features = []
    with torch.no_grad():
        stage.encode_words(sorted(corpus.words, key=len, reverse=True))
        expected = stage.network.project(stage.network.norm(features[0])).numpy()
        refine_embeddings(expected, expected.copy(), corpus.token_count)
        stage.refine_output()
        actual = stage.encode_words(sorted(corpus.words, key=len, reverse=True))
    np.testing.assert_allclose(actual, normalize_rows(expected), atol=0.03)


def test_resumed_stage_reproduces_the_same_steps(make_stage):
    uninterrupted, resumed = make_stage(), make_stage()
    for step in range(3):
        uninterrupted.run_step(step)
    resumed.load_state(uninterrupted.get_state())
    assert [resumed.run_step(step) for step in (3, 4)] == [
        uninterrupted.run_step(step) for step in (3, 4)
    ]


def test_progress_prints_one_duration_estimate(monkeypatch, capsys):
    clock = types.SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr(progress, "time", clock)
    now = 0
    with progress.Progress(quiet=False).show_bar("encoder", 900) as advance:
        for now in itertools.accumulate([10, 2, 2, 2, 2]):  # noqa: B007
            advance(1)
    assert capsys.readouterr().err.count("900 steps will take about 0:30:00") == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"schedule": "paper"}, "belong to `recipe='end-to-end'`"),
        ({"recipe": "end-to-end", "size": "paper-pooled", "refine": True}, "has none"),
        ({"recipe": "end-to-end", "size": "paper", "spellings": "pairs.tsv"}, "would go unused"),
    ],
    ids=["schedule", "refine", "spellings"],
)
def test_options_without_effect_are_rejected(options, message):
    with pytest.raises(SpellvecError, match=message):
        BiCharaConvSettings.resolve(options, *WIKI_COUNTS, "cpu")


def test_corpus_with_only_short_lines_is_rejected(lines, tiny):
    with pytest.raises(SpellvecError, match="10 words or more"):
        spellvec.train([line.split()[:9] for line in lines], recipe="end-to-end", **tiny)
