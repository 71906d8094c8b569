"""Training NPLM, CoVe, ELMo, GPT and BERT, and their checkpoints."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import spellvec
from spellvec import SpellvecError
from spellvec.methods.nplm.kneser_ney import KneserNey
from spellvec.methods.nplm.nplm_network import build_contexts
from spellvec.methods.nplm.nplm_training import fit_mixture_weight
from spellvec.methods.transformer import masking
from spellvec.networks.adaptive_softmax import AdaptiveSoftmax
from spellvec.networks.torch_runtime import IGNORE_INDEX
from spellvec.training import network_stage
from spellvec.training.network_stage import NetworkStage

FIXTURES = Path(__file__).parents[1] / "formats" / "saved" / "v2"


@pytest.mark.parametrize("method", ["nplm", "elmo", "gpt", "bert"])
def test_real_sentences_have_lower_perplexity_than_shuffled_words(
    language_model, sentences, method
):
    model, rng = language_model(method), np.random.default_rng(0)
    words = " ".join(sentences[:100]).split()
    shuffled = [" ".join(rng.choice(words, 7)) for _ in range(100)]
    assert (
        1.3 * model.score_text(sorted(sentences)[::4])["perplexity"]
        < model.score_text(shuffled)["perplexity"]
    )
    assert model.provenance.report["held_out"]["perplexity"] > 1


def test_evaluate_reports_each_models_perplexity(
    cli, language_directory, language_model, sentences, tmp_path, character_directory
):
    (tmp_path / "test.txt").write_text("\r\n".join(sentences[:20]), "utf-8")
    directories = [language_directory("nplm"), language_directory("gpt")]
    report = json.loads(
        cli("evaluate", *directories, "--text", tmp_path / "test.txt", "--json").stdout
    )
    expected = language_model("gpt").score_text(sentences[:20])["perplexity"]
    assert report[str(directories[1])]["perplexity"]["score"] == pytest.approx(expected, abs=1e-3)
    assert (
        "ngram_perplexity" in cli("evaluate", *directories, "--text", tmp_path / "test.txt").stdout
    )
    with pytest.raises(SpellvecError, match="no perplexity"):
        spellvec.evaluate(character_directory, text=tmp_path / "test.txt")


def test_kneser_ney_matches_a_manual_calculation():
    """The lines `1 2`, `1 2` and `3 2`. Token 2 follows two distinct tokens, and the others one."""
    model = KneserNey.fit(np.array([1, 2, 0, 1, 2, 0, 3, 2, 0]), class_count=4, order=2)
    # Unigrams: counts of counts 3, 1, (1), (1), so Y = 0.6 and the discounts are 0.6 and 0.2.
    unigram_probability = (2 - 0.2) / 5 + (3 * 0.6 + 0.2) / 5 / 4
    # Bigrams: 2, 2, 1, (1), so Y = 1/3, and a count of two loses 2 - 3 × 1/3 × 1/2 = 1.5.
    assert model.compute_probabilities(np.array([1, 2, 0]))[1] == pytest.approx(
        0.5 / 2 + 1.5 / 2 * unigram_probability
    )


@pytest.mark.parametrize("context", [[], [1], [2, 3, 1], [6, 6, 6, 6], [1, 0, 2]])
def test_kneser_ney_is_normalized_and_causal(context):
    model = KneserNey.fit(
        np.append(np.random.default_rng(0).integers(6, size=900), 0), class_count=7, order=4
    )
    probabilities = np.array(
        [model.compute_probabilities(np.array([*context, token, 0])) for token in range(7)]
    )
    assert probabilities[:, -2].sum() == pytest.approx(1)
    assert (probabilities[:, :-2] == probabilities[0, :-2]).all()


def test_mixture_weight_maximizes_the_likelihood():
    assert fit_mixture_weight(np.array([1.0, 1, 1, 0]), np.array([0.0, 0, 0, 1])) == 0.75


def test_adaptive_softmax_sums_to_one():
    losses = AdaptiveSoftmax(3500, 8)(torch.randn(1, 8).expand(3500, 8), torch.arange(3500))
    assert losses.neg().exp().sum().item() == pytest.approx(1, abs=1e-4)


def test_nplm_has_no_target_leakage(language_model):
    assert build_contexts(np.array([5, 6, 0, 7, 0]), 2).tolist() == [
        [0, 0],
        [5, 0],
        [6, 5],
        [0, 0],
        [7, 0],
    ]
    model = language_model("nplm")
    # If the target leaked, the probabilities of all words at one position would not sum to 1.
    tokens = np.ravel([[3, word, 0] for word in range(len(model) + 1)])
    assert model.probabilities(tokens)[0][1::3].sum() == pytest.approx(1, abs=1e-4)


@torch.no_grad()
def test_elmo_has_no_target_leakage(language_model):
    model = language_model("elmo")
    target_losses = []
    for target, word in enumerate(["", "rarity", *model.words]):
        (top_states,) = model.compute_hidden_states([["", "river", word, "water", ""]], [2])[0]
        losses = model.network.cpu().compute_losses(
            torch.tensor(top_states), torch.tensor([0, 2, target, 3, 0])
        )
        target_losses.append([losses[0, 1], losses[1, 2]])
    assert torch.tensor(target_losses).neg().exp().sum(0).tolist() == pytest.approx(
        [1, 1], abs=1e-4
    )


def test_gpt_has_no_target_leakage(language_model):
    first, second = language_model("gpt").embed_tokens(
        [["river", "ocean", "water"], ["river", "ocean", "piano"]], "all"
    )
    np.testing.assert_allclose(first[:, :2], second[:, :2], atol=1e-5)
    assert abs(first[:, 2] - second[:, 2]).max() > 0.01


@pytest.mark.parametrize(("training", "mask_rate"), [(True, 0.8), (False, 1)])
def test_bert_masking_has_the_papers_proportions(language_model, training, mask_rate):
    tokenizer = language_model("bert").subword_tokenizer
    stream = masking.SentenceStream(np.arange(100, 10_000), np.arange(20, 9000, 10))
    pairs = stream.sample_pairs(600, 20, tokenizer, np.random.default_rng(0), training=training)
    is_selected = pairs.labels != IGNORE_INDEX
    assert (is_selected.sum(1) == 0.15 * 40).all()
    assert (pairs.input_ids[is_selected] == tokenizer.mask_token_id).mean() == pytest.approx(
        mask_rate, abs=0.02 * training
    )
    assert (pairs.input_ids == pairs.labels)[is_selected].mean() == pytest.approx(
        0.1 * training, abs=0.02 * training
    )
    original_ids = np.where(is_selected, pairs.labels, pairs.input_ids)
    is_next = original_ids[:, 22] == original_ids[:, 20] + 1
    assert (is_next != pairs.is_random).mean() > 0.99
    assert pairs.is_random.mean() == 0.5


@torch.no_grad()
def test_cove_has_no_target_leakage(language_model, monkeypatch):
    network, features = language_model("cove").network.cpu(), []
    original = network.compute_logits
    monkeypatch.setattr(network, "compute_logits", lambda x: features.append(x) or original(x))
    source = torch.randn(1, 3, network.config.inputs), torch.tensor([3])
    for targets in ([7, 8, 0, IGNORE_INDEX], [7, 9, 0, IGNORE_INDEX]):
        network(*source, torch.tensor([targets]))
    assert torch.equal(features[0][:2], features[1][:2])
    assert not torch.equal(features[0][2], features[1][2])


def test_cove_translates_and_appends_the_static_vectors(
    train_language_model, table_model, sentences
):
    model = train_language_model("cove", epochs=6)
    translations = model.translate([*sentences[:30], ""])
    pairs = zip(translations, sentences[:30], strict=False)
    assert np.mean([output.split()[0] in source.upper() for output, source in pairs]) > 0.8
    assert translations[-1] == ""
    (rows,) = model.embed_tokens([["River", "piano"]])
    np.testing.assert_array_equal(
        rows[:, -table_model.dim :], table_model.embed(["river", "piano"])
    )


def test_parallel_files_of_unequal_length_are_rejected(tmp_path, table_model):
    (tmp_path / "z.en").write_text("a\nb\nc\n\n")
    (tmp_path / "a.de").write_text("a\nb")
    with pytest.raises(SpellvecError, match=r"z\.en has 3 lines and .*a\.de has 2"):
        spellvec.train([tmp_path / "z.en", tmp_path / "a.de"], "cove", vectors=table_model)


def test_elmo_initializes_from_a_character_model(
    train_language_model, character_model, table_model
):
    model = train_language_model("elmo", init=character_model, steps=5)
    words = ["orchestra", "orchestar"]
    assert (model.encoder.embed(words) * character_model.embed(words)).sum(1).min() > 0.9
    with pytest.raises(SpellvecError, match="needs a character model"):
        train_language_model("elmo", init=table_model)


@pytest.mark.parametrize("method", ["gpt", "bert"])
@torch.no_grad()
def test_checkpoints_round_trip_through_transformers(
    language_directory, language_model, method, tmp_path
):
    tokenizer = transformers.AutoTokenizer.from_pretrained(language_directory(method))
    network = transformers.AutoModel.from_pretrained(language_directory(method))
    words = ["Riverside", "banking", "naïveté", "!"]
    encoded = tokenizer(words, is_split_into_words=True, return_tensors="pt")
    states, word_indices = (
        network(**encoded).last_hidden_state[0].numpy(),
        np.array(encoded.word_ids()),
    )
    expected = [states[word_indices == word].mean(0) for word in range(len(words))]
    network.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    for model in (language_model(method), spellvec.load(tmp_path)):
        np.testing.assert_allclose(model.embed_tokens([words])[0], expected, atol=1e-4)


@pytest.mark.parametrize("name", ["gpt", "bert", "task-transformer"])
def test_transformer_can_be_pickled_after_inference(name):
    model, words = spellvec.load(FIXTURES / name), ["river", "ocaen"]
    (expected,) = model.embed_tokens([words], "all")
    unpickled = pickle.loads(pickle.dumps(model))
    np.testing.assert_allclose(unpickled.embed_tokens([words], "all")[0], expected, atol=1e-6)
    method_name = "predict" if name == "task-transformer" else "score_text"
    assert getattr(unpickled, method_name)(words) == pytest.approx(
        getattr(model, method_name)(words)
    )


def test_bert_keeps_accents_but_older_checkpoints_strip_them(tmp_path):
    lines = ["où est la clé ou le café", "काम कम"] * 200
    spellvec.train(lines, "bert", dim=8, steps=2, output=tmp_path / "bert", quiet=True)
    model = spellvec.load(tmp_path / "bert")
    assert {"où", "ou", "clé"} <= set(model.words)
    accented, decomposed, plain = model.embed(["où", "OU\u0300", "ou"])
    np.testing.assert_allclose(accented, decomposed, atol=1e-6)
    assert abs(accented - plain).max() > 0.01
    reference = transformers.AutoTokenizer.from_pretrained(tmp_path / "bert")
    assert reference.tokenize("Où ou") == ["où", "ou"]
    old = spellvec.load(FIXTURES / "bert")
    np.testing.assert_allclose(old["rivér"], old["river"], atol=1e-6)


@torch.no_grad()
def test_bert_scores_lines_independently(language_model):
    model, lines = language_model("bert"), ["river ocean water", "tiger piano " * 90]
    tokens = [model.subword_tokenizer(line).input_ids for line in lines]
    losses = []
    for position in range(1, len(tokens[0]) - 1):
        inputs = torch.tensor(tokens[:1])
        inputs[0, position] = model.subword_tokenizer.mask_token_id
        losses.append(-model.network(inputs)[0][0, position].log_softmax(0)[tokens[0][position]])
    line_losses = np.log([model.score_text([line])["perplexity"] for line in lines])
    assert line_losses[0] == pytest.approx(np.mean(losses), rel=1e-4)
    expected = np.exp(np.average(line_losses, weights=[len(line) - 2 for line in tokens]))
    for ordering in (lines, lines[::-1]):
        assert model.score_text(ordering)["perplexity"] == pytest.approx(expected, rel=1e-4)


def test_mismatched_weight_shapes_are_reported_as_corruption(tmp_path):
    copy = shutil.copytree(FIXTURES / "bert", tmp_path / "bert")
    (copy / "checksums.json").unlink()
    config = json.loads((copy / "config.json").read_bytes())
    (copy / "config.json").write_text(json.dumps(config | {"intermediate_size": 7}))
    with pytest.raises(SpellvecError, match=r"damaged.*not of the size"):
        spellvec.load(copy)


def test_checkpoint_with_pickle_or_custom_code_is_rejected(tmp_path):
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "own.py").write_text("raise SystemExit('ran')")
    with pytest.raises(SpellvecError, match="pickle"):
        spellvec.load(tmp_path)
    (tmp_path / "model.safetensors").touch()
    with pytest.raises(SpellvecError, match="never runs"):
        spellvec.load(tmp_path)


@pytest.mark.parametrize("method", ["nplm", "cove", "elmo", "gpt", "bert"])
def test_paper_sizes_train_with_finite_loss(train_language_model, method):
    model = train_language_model(method, size="paper", dim=12, steps=2)
    assert np.isfinite(model.provenance.report[f"{method}_loss"]).all()


@pytest.mark.parametrize("method", ["nplm", "cove", "elmo", "gpt", "bert"])
def test_mixed_precision_gives_the_same_loss(train_language_model, monkeypatch, method):
    losses, run_step = [], NetworkStage.run_step

    def run_one_step(self, step):
        losses.append(run_step(self, step).loss)
        raise KeyboardInterrupt

    monkeypatch.setattr(NetworkStage, "run_step", run_one_step)
    for mixed in (False, True):
        monkeypatch.setattr(network_stage, "has_fast_bfloat16", lambda device, mixed=mixed: mixed)
        with pytest.raises(KeyboardInterrupt):
            train_language_model(method, dropout=0)
    assert losses[1] == pytest.approx(losses[0], rel=0.02)
    assert losses[1] != losses[0]


def test_bicharaconv_rejects_an_nplm_as_init(language_model, sentences):
    with pytest.raises(SpellvecError, match="needs a character model"):
        spellvec.train(sentences, init=language_model("nplm"), quiet=True)
