"""`distill --texts`, and the preservation of its result in continued training."""

import random

import numpy as np
import pytest
import torch

import spellvec
from spellvec import SpellvecError
from spellvec.core.arrays import normalize_rows
from spellvec.distillation.passages import MAX_PASSAGE_WORDS, sample_passages
from spellvec.methods.text_network.text_network_export import load_text_module
from spellvec.methods.text_network.typo_pool import TypoPool
from spellvec.models.table_vectors import TableVectors
from spellvec.spelling.default_edits import build_default_edit_model

FAST_OPTIONS = {"quiet": True, "device": "cpu", "threads": 1}


class FirstWordTeacher(TableVectors):
    """A teacher that embeds only the first word, which mean pooling cannot reproduce."""

    def _pool_texts(self, texts):
        return self.embed([text.split()[0] for text in texts])


@pytest.fixture(scope="module")
def texts(topics):
    rng = random.Random(0)
    words = [word for topic in topics for word in topic]
    return [" ".join(rng.choices(words, k=rng.randrange(2, 7))) for _ in range(2200)]


@pytest.fixture(scope="module")
def teacher(table_model):
    return FirstWordTeacher(
        table_model.vocabulary, table_model.vectors - table_model.vectors.mean(axis=0)
    )


@pytest.fixture(scope="module")
def student(tmp_path_factory, teacher, texts, character_model):
    directory = tmp_path_factory.mktemp("models") / "texts"
    options = FAST_OPTIONS | {"steps": 80, "batch_size": 64}
    spellvec.distill(teacher, texts=texts[200:], init=character_model, output=directory, **options)
    return spellvec.load(directory)


def correlate_similarities(model, teacher, texts, pooling="auto"):
    """Return the correlation of the two models' pairwise cosine similarities of `texts`."""
    student_vectors, teacher_vectors = (
        normalize_rows(model.embed_texts(texts, pooling)),
        normalize_rows(teacher.embed_texts(texts)),
    )
    return np.corrcoef(
        (student_vectors @ student_vectors.T).ravel(), (teacher_vectors @ teacher_vectors.T).ravel()
    )[0, 1]


def test_network_matches_teacher_on_new_texts_and_keeps_word_vectors(
    student, teacher, texts, character_model
):
    assert correlate_similarities(student, teacher, texts[:200]) > 0.8
    assert correlate_similarities(student, teacher, texts[:200], "mean") < 0.6
    words = [*student.words, "ocaen"]
    np.testing.assert_array_equal(student.embed(words), character_model.embed(words))
    assert student.provenance.report["words"]["method"] == "bicharaconv"


def test_saved_graphs_match_torch_on_padded_texts(student):
    network, sentences = student.text_network, [["river", "piano", "tiger"], ["market"]]
    module = load_text_module(network, np.arange(len(student)))
    rows = torch.tensor(student.vectors) + module.config.scale * module.shifts.weight[:-1]
    weights = torch.tensor(student.strings(student.words).pooling_weights)
    tokens = torch.tensor(
        [[student.key_to_index[w] for w in (words * 3)[:3]] for words in sentences]
    )
    mask = torch.tensor([[True, True, True], [True, False, False]])
    pooled = module.windows.pool_windows(
        rows, weights, module.features(rows, weights), tokens, mask
    )
    expected = module.windows.project_pooled(*pooled).detach()
    np.testing.assert_allclose(student.embed_texts(map(" ".join, sentences)), expected, atol=1e-4)


def test_continued_training_keeps_network_and_adds_bigrams(student, teacher, texts, lines):
    corpus = [*lines[:300], *["the kayak river"] * 30]
    continued = spellvec.train(corpus, init=student, steps=2, batch_size=32, **FAST_OPTIONS)
    assert correlate_similarities(continued, teacher, texts[:200]) > 0.75
    bigrams = continued.context.bigrams
    kayak, river = bigrams.slots[
        [continued.key_to_index[word] for word in ("kayak", "river")], None
    ]
    assert bigrams.compute_pmi(kayak, river) > 1 > bigrams.compute_pmi(river, kayak)


def test_cli_adds_network_to_pure_encoder(cli, tmp_path, corpus_file, request):
    saved = request.config.rootpath / "tests/formats/saved/v3"
    arguments = saved / "table", "--texts", corpus_file, "--init", saved / "pure", "--steps", 3
    assert cli("distill", *arguments, "-o", tmp_path / "m", "--quiet").exit_code == 0
    model = spellvec.load(tmp_path / "m")
    assert not model.has_resolver
    assert np.linalg.norm(model.embed_texts("river ocaen")) == pytest.approx(1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"texts": ["one text", "and another"]}, "2 distinct passages"),
        ({"texts": ["a"], "words": ["a"]}, "`words`"),
        ({"texts": ["a"], "dim": 8}, "no option 'dim'"),
        ({}, "Give `texts` too"),
    ],
)
def test_invalid_arguments_are_rejected(teacher, character_model, options, message):
    with pytest.raises(SpellvecError, match=message):
        spellvec.distill(teacher, init=character_model, **options, **FAST_OPTIONS)


def test_static_model_is_rejected_as_init(teacher, texts):
    with pytest.raises(SpellvecError, match="needs a character model"):
        spellvec.distill(teacher, texts=texts, init=teacher, **FAST_OPTIONS)


def test_passages_are_bounded_and_independent_of_order():
    lines = ["First one. " + "word " * 100, "a short line", "a short line", "another"]
    passages = sample_passages(lines, 100)
    assert {"First one.", "a short line", "another"} < set(passages)
    assert max(len(passage.split()) for passage in passages) == MAX_PASSAGE_WORDS
    assert sample_passages(lines, 3) == sample_passages(lines[::-1], 3)


def test_injected_typos_derive_from_their_source_word():
    words = ["please", "42", "tomorrow"]
    pool = TypoPool.from_counts(
        words, np.full(3, 400), build_default_edit_model(words), [("plz", "please")], 0
    )
    tokens = np.arange(3).repeat(300)
    noisy_ids = pool.inject_typos(tokens, np.array([900]), 1.0, np.random.default_rng(1))
    please, number, tomorrow = map(set, np.array(words + pool.spellings)[noisy_ids].reshape(3, -1))
    assert "plz" in please - tomorrow
    assert number == {"42"}
    assert len(tomorrow) > 5
