"""Parity of floret and model2vec models with the libraries that wrote them."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from model2vec import StaticModel
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

import spellvec
from spellvec import SpellvecError

QUERIES = ["the", "river", "rivre", "a", "naïveté", "猫😀", "</s>", "", "pneumono" * 5, "x" * 14]
TEXTS = ["the River  ocaen", "économie, piano!", ""]
# floret and fastText register the same C++ types, so one process cannot import both.
FLORET_SCRIPT = """
import floret, numpy, pickle, sys
corpus, directory, runs, queries, texts = pickle.load(sys.stdin.buffer)
for name, options in runs.items():
    model = floret.train_unsupervised(
        corpus, dim=6, bucket=97, epoch=1, minCount=1, thread=12, verbose=0, **options
    )
    model.save_model(f"{directory}/{name}.bin")
    model.save_floret_vectors(f"{directory}/{name}.floret")
    numpy.savez(
        f"{directory}/{name}.npz",
        words=model.words,
        known=[model[word] for word in model.words],
        queries=[model[word] for word in queries],
        texts=[model.get_sentence_vector(text) for text in texts],
    )
"""
FLORET_OPTIONS = {
    "trigrams": {"mode": "floret", "hashCount": 2, "minn": 3, "maxn": 5},
    "unigrams": {"mode": "floret", "hashCount": 4, "minn": 1, "maxn": 2},
    "fasttext": {"mode": "fasttext"},
}


@pytest.fixture(scope="module")
def floret_directory(tmp_path_factory, lines):
    directory = tmp_path_factory.mktemp("floret")
    (directory / "corpus").write_text("\n".join(f"the {line} the" for line in lines[:99]), "utf-8")
    arguments = pickle.dumps((str(directory / "corpus"), directory, FLORET_OPTIONS, QUERIES, TEXTS))
    subprocess.run([sys.executable, "-c", FLORET_SCRIPT], input=arguments, check=True)
    return directory


@pytest.mark.parametrize("name", FLORET_OPTIONS)
def test_floret_bin_matches_floret(floret_directory, tmp_path, name):
    expected, model = (
        np.load(floret_directory / f"{name}.npz"),
        spellvec.load(floret_directory / f"{name}.bin"),
    )
    model.save(tmp_path / "model")
    for loaded in (model, spellvec.load(tmp_path / "model")):
        assert loaded.words == expected["words"].tolist()
        np.testing.assert_allclose(loaded.vectors, expected["known"], atol=1e-6)
        np.testing.assert_allclose(loaded.embed(QUERIES), expected["queries"], atol=1e-6)
        np.testing.assert_allclose(loaded.embed_texts(TEXTS), expected["texts"], atol=1e-5)


@pytest.mark.parametrize("name", ["trigrams", "unigrams"])
def test_floret_text_file_matches_floret(floret_directory, cli, tmp_path, name):
    path = floret_directory / f"{name}.floret"
    spellvec.load(path, limit=2).save(tmp_path / "model")
    model = spellvec.load(tmp_path / "model")
    # The .floret file lacks the only word row that floret uses, that of the most frequent word.
    expected = np.load(floret_directory / f"{name}.npz")["queries"]
    np.testing.assert_allclose(model.embed(QUERIES[1:]), expected[1:], atol=1e-5)
    for command in (
        ["neighbors", "river", "-m", path],
        ["convert", path, tmp_path / "a", "--to", "glove"],
    ):
        with pytest.raises(SpellvecError, match="lists no words"):
            cli(*command)
    (tmp_path / "cut").write_bytes(b"".join(path.read_bytes().splitlines(True)[:50]))
    with pytest.raises(SpellvecError, match="row 50: the file ends"):
        spellvec.load(tmp_path / "cut")


def test_fasttext_ngrams_are_hashed_in_the_file_encoding(subword_model, tmp_path):
    subword_model.save(tmp_path / "utf8.bin", "fasttext-bin")
    content = (tmp_path / "utf8.bin").read_bytes().replace("économie".encode(), b"\xe9conomie")
    (tmp_path / "legacy.bin").write_bytes(content)
    with pytest.warns(UserWarning, match="not utf-8"):
        raw = spellvec.load(tmp_path / "legacy.bin")
    expected = raw.embed(["\udce9conomie", "rivi\udce8re"])
    spellvec.load(tmp_path / "legacy.bin", encoding="latin-1").save(tmp_path / "model")
    model = spellvec.load(tmp_path / "model")
    assert "économie" in model.words
    assert np.array_equal(model.embed(["économie", "rivière"]), expected)
    model.save(tmp_path / "again.bin", "fasttext-bin")
    assert (tmp_path / "again.bin").read_bytes() == content


def make_wordpiece_tokenizer():
    tokens = ["[PAD]", "[UNK]", "river", "bank", "##s", "##ide", ",", "café"]
    tokenizer = Tokenizer(models.WordPiece({t: i for i, t in enumerate(tokens)}, unk_token="[UNK]"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = (
        normalizers.Lowercase(),
        pre_tokenizers.Whitespace(),
    )
    return tokenizer


def make_unigram_tokenizer():
    tokens = ["[PAD]", "[UNK]", "▁river", "▁bank", "s", "ide", "▁", "▁café"]
    tokenizer = Tokenizer(models.Unigram([(token, -1.0) for token in tokens], 1, False))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    return tokenizer


@pytest.mark.parametrize("tokenizer", [make_wordpiece_tokenizer, make_unigram_tokenizer])
@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("f4", {}),
        ("f2", {"normalize": True}),
        ("i1", {"normalize": True, "max_length": None}),
        ("f8", {"max_length": 3}),
        ("f4", {"weights": np.arange(8.0), "token_mapping": np.arange(8)[::-1] % 5}),
    ],
)
def test_model2vec_directory_matches_model2vec(tmp_path, tokenizer, dtype, options):
    embeddings = (5 * np.random.default_rng(0).normal(size=(8, 6))).astype(dtype)
    StaticModel(embeddings, tokenizer(), **options).save_pretrained(tmp_path / "reference")
    reference, model = (
        StaticModel.from_pretrained(tmp_path / "reference"),
        spellvec.load(tmp_path / "reference"),
    )
    model.save(tmp_path / "copy")
    texts = ["Rivers, bankside", "? ? café bank river", "猫", "", "river " * 600 + "bank " * 99]
    for loaded in (model, pickle.loads(pickle.dumps(spellvec.load(tmp_path / "copy")))):
        assert loaded.words == ["river", "bank", "café"]
        np.testing.assert_allclose(loaded.vectors, reference.encode(loaded.words), atol=1e-5)
        np.testing.assert_allclose(loaded.embed(texts[:4]), reference.encode(texts[:4]), atol=1e-5)
        np.testing.assert_allclose(loaded.embed_texts(texts), reference.encode(texts), atol=1e-4)


def test_static_sentence_transformer_applies_its_prompts(tmp_path):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding

    embeddings = np.random.default_rng(0).normal(size=(8, 6)).astype(np.float32)
    reference = SentenceTransformer(
        modules=[StaticEmbedding(make_wordpiece_tokenizer(), embeddings)],
        prompts={"query": "bank, "},
    )
    reference.save(str(tmp_path / "original"), create_model_card=False)
    spellvec.load(tmp_path / "original").save(tmp_path / "copy")
    model, texts = spellvec.load(tmp_path / "copy"), ["rivers", "café"]
    np.testing.assert_allclose(model.embed_queries(texts), reference.encode_query(texts), atol=1e-5)
    np.testing.assert_allclose(model.embed_documents(texts), reference.encode(texts), atol=1e-5)


def test_bfloat16_static_sentence_transformer_loads_exactly(tmp_path):
    import torch
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding

    embeddings = torch.from_numpy(np.random.default_rng(0).normal(size=(8, 6))).bfloat16()
    original = SentenceTransformer(
        modules=[StaticEmbedding(make_wordpiece_tokenizer(), embeddings)]
    )
    original.save(str(tmp_path), create_model_card=False)
    vectors = spellvec.load(tmp_path).embed(["river", "café"])
    np.testing.assert_array_equal(vectors, embeddings[[2, 7]].float().numpy())


def test_static_sentence_transformer_matches_the_reference(tmp_path):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Normalize, StaticEmbedding

    embeddings = np.random.default_rng(0).normal(size=(8, 6)).astype(np.float32)
    reference = SentenceTransformer(
        modules=[StaticEmbedding(make_wordpiece_tokenizer(), embeddings), Normalize()]
    )
    reference.save(str(tmp_path), create_model_card=False)
    texts = ["Rivers, bankside", "? café"]
    np.testing.assert_allclose(
        spellvec.load(tmp_path).embed(texts), reference.encode(texts), atol=1e-5
    )
    (tmp_path / "tokenizer.json").write_text("{")
    with pytest.raises(SpellvecError, match="damaged"):
        spellvec.load(tmp_path)
