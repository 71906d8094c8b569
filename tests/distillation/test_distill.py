import numpy as np
import pytest
import spacy

import spellvec
from spellvec import SpellvecError
from spellvec.core.arrays import normalize_rows
from spellvec.models.table_vectors import TableVectors
from spellvec.models.word_vectors import Vocabulary

FAST_OPTIONS = {"steps": 80, "batch_size": 128, "quiet": True, "device": "cpu"}


@pytest.fixture(scope="module")
def external_model(table_model):
    """A cased, uncentered static model with varying norms, as other tools produce."""
    lengths = np.linspace(2, 8, len(table_model), dtype=np.float32)[:, None]
    words = [word.title() if word == "tiger" else word for word in table_model.words]
    return TableVectors(Vocabulary(words=words), normalize_rows(table_model.vectors) * lengths + 3)


def test_single_teacher_keeps_space_case_and_scale(cli, external_model, tmp_path):
    external_model.save(tmp_path / "glove.txt", "glove")
    flags = ["--keep-table", "all", "--steps", 80, "--batch-size", 128]
    assert cli("distill", tmp_path / "glove.txt", "-o", tmp_path / "m", *flags).exit_code == 0
    model = spellvec.load(tmp_path / "m")
    assert model.words == external_model.words
    np.testing.assert_array_equal(model.embed(external_model.words), external_model.vectors)
    np.testing.assert_array_equal(
        model.embed_texts(["Tiger, river"]), external_model.embed_texts(["Tiger, river"])
    )
    deviations = np.linalg.norm(external_model.vectors - external_model.vectors.mean(0), axis=1)
    errors = np.linalg.norm(
        model.encoder.encode(external_model.words) - external_model.vectors, axis=1
    )
    assert np.median(errors / deviations) < 0.3
    assert (
        np.linalg.norm(model["orchestar"] - external_model["orchestra"]) < 0.5 * deviations.mean()
    )
    assert str(tmp_path) not in (tmp_path / "m" / "config.json").read_text()


def test_saved_merged_targets_serve_as_teacher(
    cli, table_model, language_model, language_directory, corpus_file, topic_purity, tmp_path
):
    table_model.save(tmp_path / "table")
    file = tmp_path / "targets.safetensors"
    cli(
        "distill",
        tmp_path / "table",
        language_directory("bert"),
        "--words",
        corpus_file,
        "--dim",
        8,
        "--save-targets",
        file,
    )
    targets = spellvec.load(file)
    assert (targets.words, targets.counts.tolist(), targets.dim) == (
        table_model.words,
        table_model.counts.tolist(),
        8,
    )
    model = spellvec.distill(file, **FAST_OPTIONS)
    assert topic_purity(model) > 0.9
    assert (model.embed(["TIGER"]) @ targets["tiger"]).item() > 0.9
    with pytest.raises(SpellvecError, match="Give `words`"):
        spellvec.distill(language_model("bert"))


def test_word_list_keeps_order_and_drops_missing_words(table_model, topics, tmp_path):
    words = [*topics[1], "unheard", "new york"]
    (tmp_path / "list.txt").write_text("\r\n".join(words).upper(), "utf-8-sig")
    targets = spellvec.distill(
        table_model, words=tmp_path / "list.txt", targets_only=True, quiet=True
    )
    assert targets.words == topics[1]
    np.testing.assert_array_equal(targets.vectors, table_model.embed(topics[1]))


def test_spacy_package_is_loaded_without_importing_it(external_model, tmp_path, monkeypatch):
    pipeline, package = spacy.blank("en"), tmp_path / "xx_test_vectors"
    for word in external_model.words:
        pipeline.vocab.set_vector(word, external_model[word])
    package.mkdir()
    pipeline.to_disk(package / "xx_test_vectors-1.0")
    (package / "meta.json").write_text("{}")
    (package / "__init__.py").write_text("raise SystemExit('ran')")
    monkeypatch.syspath_prepend(tmp_path)
    for source in ("xx_test_vectors", package / "xx_test_vectors-1.0"):
        np.testing.assert_array_equal(
            spellvec.load(source).embed(external_model.words), external_model.vectors
        )
