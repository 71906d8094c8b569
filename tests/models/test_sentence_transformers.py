"""Parity with the sentence-transformers library, on tiny checkpoints."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from transformers import AutoTokenizer, DistilBertConfig, DistilBertModel

import spellvec
from spellvec import SpellvecError

FIXTURES = Path(__file__).parents[1] / "formats" / "saved" / "v2"
TEXTS = ["river", "The Piano, the ocaen!", "tiger river " * 20, "wave"]
HIDDEN_SIZE = 4
pytestmark = pytest.mark.filterwarnings("ignore:Texts of over")


def save_reference_model(directory, pooling, layers=list, base="bert", **settings):
    torch.manual_seed(0)
    transformer = modules.Transformer(str(FIXTURES / base), max_seq_length=24)
    transformer.tokenizer.pad_token = transformer.tokenizer.pad_token or "<|endoftext|>"
    pipeline = [transformer, modules.Pooling(HIDDEN_SIZE, **pooling), *layers()]
    SentenceTransformer(modules=pipeline, **settings).save(str(directory), create_model_card=False)
    return directory


def assert_matches_library(directory, model=None):
    expected = SentenceTransformer(str(directory), device="cpu").encode(TEXTS)
    model = model or spellvec.load(directory)
    assert model.dim == expected.shape[1]
    np.testing.assert_allclose(model.embed_texts(TEXTS), expected, atol=1e-5)
    np.testing.assert_allclose(model["river"], expected[0], atol=1e-5)
    assert model.embed_tokens([["river"] * 40], "all")[0].shape == (model.layers, 40, model.dim)
    return model


@pytest.mark.parametrize("base", ["bert", "gpt"])
@pytest.mark.parametrize("include_prompt", [True, False])
def test_all_pooling_modes_match_the_library_with_a_prompt(tmp_path, base, include_prompt):
    pooling = {"pooling_mode": modules.Pooling.POOLING_MODES, "include_prompt": include_prompt}
    prompts = {"prompts": {"query": "ocean:"}, "default_prompt_name": "query"}
    assert_matches_library(save_reference_model(tmp_path, pooling, base=base, **prompts))


def update_input_config(directory, settings):
    path = directory / "sentence_bert_config.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | settings))


@pytest.mark.parametrize(
    ("prompts", "input_config"),
    [
        ({"query": "ocean: ", "document": "piano tiger: ", "other": "wave "}, {}),
        ({"passage": "tiger: ", "other": "wave "}, {"query_length": 7, "document_length": 30}),
        ({"other": ""}, {"query_length": 7, "processing_kwargs": {"text": {"max_length": 5}}}),
        ({"other": ""}, {"processing_kwargs": {"common": {"max_length": 30}}}),
    ],
)
def test_queries_and_documents_match_the_library(tmp_path, prompts, input_config):
    directory = tmp_path / "original"
    save_reference_model(
        directory, {"include_prompt": False}, prompts=prompts, default_prompt_name="other"
    )
    update_input_config(directory, input_config)
    reference = SentenceTransformer(str(directory), device="cpu")
    assert_matches_library(directory).save(tmp_path / "copy")
    model = spellvec.load(tmp_path / "copy")
    np.testing.assert_allclose(model.embed_queries(TEXTS), reference.encode_query(TEXTS), atol=1e-5)
    expected = reference.encode_document(TEXTS)
    np.testing.assert_allclose(model.embed_documents(TEXTS), expected, atol=1e-5)
    np.testing.assert_allclose(model.embed_documents(TEXTS[1]), expected[1], atol=1e-5)


def test_chat_template_is_rejected(tmp_path):
    shutil.copytree(FIXTURES / "gpt", tmp_path / "base")
    template = "{% for message in messages %}ocean {{ message['content'] }}{% endfor %}"
    (tmp_path / "base" / "chat_template.jinja").write_text(template)
    save_reference_model(tmp_path / "model", {}, base=tmp_path / "base")
    with pytest.raises(SpellvecError, match=r"lacks \(a chat template\)"):
        spellvec.load(tmp_path / "model")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (
            {"processing_kwargs": {"text": {"add_special_tokens": False}}},
            "add_special_tokens=False",
        ),
        ({"processing_kwargs": {"common": {"truncation": False}}}, "common.truncation=False"),
        ({"tokenizer_args": {"add_eos_token": True}}, "tokenizer_args.add_eos_token"),
        ({"config_kwargs": {"num_hidden_layers": 1}}, "num_hidden_layers=1"),
        ({"transformer_task": "fill-mask"}, "transformer_task='fill-mask'"),
        ({"modality_config": {"text": {"method_output_name": "pooler_output"}}}, "pooler_output"),
        ({"query_expansion": {"length": 32}}, "query_expansion"),
        ({"future_setting": 2}, "future_setting=2"),
    ],
)
def test_unsupported_setting_is_named_in_the_error(tmp_path, settings, cause):
    update_input_config(save_reference_model(tmp_path, {}), settings)
    with pytest.raises(SpellvecError, match=cause):
        spellvec.load(tmp_path)


def test_layers_round_trip_through_saving_and_pickling(tmp_path):
    def build_layers():
        return [
            modules.Dense(HIDDEN_SIZE, 6),
            modules.Dropout(),
            modules.Dense(6, 5, bias=False, activation_function=None, use_residual=True),
            modules.LayerNorm(5),
            modules.Normalize(),
        ]

    original = save_reference_model(
        tmp_path / "original", {"pooling_mode": "cls"}, build_layers, truncate_dim=4
    )
    model = assert_matches_library(original)
    model.save(tmp_path / "copy")
    assert_matches_library(original, pickle.loads(pickle.dumps(spellvec.load(tmp_path / "copy"))))
    assert_matches_library(tmp_path / "copy", model)


def test_config_files_of_older_releases_are_applied(tmp_path):
    save_reference_model(tmp_path, {}, lambda: [modules.Normalize()], base="gpt")
    old_fingerprint = spellvec.load(tmp_path).fingerprint
    pooling = {"word_embedding_dimension": HIDDEN_SIZE, "pooling_mode_max_tokens": True}
    (tmp_path / "1_Pooling" / "config.json").write_text(json.dumps(pooling))
    input_config = {"max_seq_length": 9, "do_lower_case": True}
    (tmp_path / "sentence_bert_config.json").write_text(json.dumps(input_config))
    model = assert_matches_library(tmp_path)
    assert model.fingerprint != old_fingerprint
    with pytest.warns(UserWarning, match="over 9 subwords are truncated"):
        model.embed_texts(TEXTS)


def test_unsupported_module_is_rejected(tmp_path):
    save_reference_model(tmp_path, {}, lambda: [modules.Dense(HIDDEN_SIZE, 3)])
    (tmp_path / "2_Dense" / "model.safetensors").rename(tmp_path / "2_Dense" / "pytorch_model.bin")
    with pytest.raises(SpellvecError, match=r"2_Dense has no weights in safetensors"):
        spellvec.load(tmp_path)
    entries = json.loads((tmp_path / "modules.json").read_bytes())
    entries[2]["type"] = "own.Dense"
    (tmp_path / "modules.json").write_text(json.dumps(entries))
    with pytest.raises(SpellvecError, match=r"a step that spellvec lacks \(own\.Dense"):
        spellvec.load(tmp_path)


def test_distilbert_dim_is_preserved_with_a_dense_layer(tmp_path):
    config = DistilBertConfig(vocab_size=200, dim=HIDDEN_SIZE, n_layers=1, n_heads=1, hidden_dim=8)
    DistilBertModel(config).save_pretrained(tmp_path / "base")
    AutoTokenizer.from_pretrained(FIXTURES / "bert").save_pretrained(tmp_path / "base")
    save_reference_model(
        tmp_path / "st", {}, lambda: [modules.Dense(HIDDEN_SIZE, 3)], base=tmp_path / "base"
    )
    spellvec.load(tmp_path / "st").save(tmp_path / "copy")
    assert_matches_library(tmp_path / "st", spellvec.load(tmp_path / "copy"))
