import json

import numpy as np
import pytest

import spellvec
from spellvec import SpellvecError

WORDS = [f"w{n}" for n in range(900)]
COUNTS = 20_000 // np.arange(1, 901) + 10
SWAPPED = {"w5", "w40", "w300", "w600"}


def build_noisy_model(seed, *, swap=False):
    """Return fixed embeddings under a random rotation, with more noise on the rarer words."""
    rng = np.random.default_rng(seed)
    rows = np.random.default_rng(0).normal(size=(900, 30))
    if swap:
        rows[[5, 40, 300, 600]] = rows[[40, 5, 600, 300]]
    rows += rng.normal(size=rows.shape) * 2 / np.sqrt(COUNTS)[:, None]
    return spellvec.from_vectors(
        WORDS, rows @ np.linalg.qr(rng.normal(size=(30, 30))).Q, counts=COUNTS
    )


def test_swapped_words_rank_first_at_any_frequency():
    changes = spellvec.compare(build_noisy_model(1), build_noisy_model(2, swap=True))
    assert len(changes) == 900
    assert {change.word for change in changes[:4] if change.significant} == SWAPPED
    assert not set.intersection(*map(set, changes[0].neighbours(3)))


@pytest.mark.parametrize("seed", [1, 2])
def test_noise_alone_is_rarely_significant(seed):
    changes = spellvec.compare(build_noisy_model(1), build_noisy_model(seed))
    assert np.mean([change.significant for change in changes]) < 0.01


def test_compare_command_prints_counts_and_neighbors(cli, tmp_path):
    build_noisy_model(1).save(tmp_path / "a")
    build_noisy_model(2, swap=True).save(tmp_path / "b.txt", "glove")
    models = tmp_path / "a", tmp_path / "b.txt"
    (row,) = json.loads(cli("compare", *models, "-n", 1, "--json").stdout)
    assert row["word"] in SWAPPED
    assert row["counts"] == [COUNTS[WORDS.index(row["word"])], None]
    cells = cli("compare", *models).stdout.splitlines()[1].split("\t")
    assert cells[5:] == list(map(", ".join, row["neighbours"]))


def test_too_few_shared_words_are_rejected(table_model):
    with pytest.raises(SpellvecError, match="share 0 words"):
        spellvec.compare(table_model, build_noisy_model(1))
    with pytest.raises(SpellvecError, match="Lower `min_count`"):
        spellvec.compare(build_noisy_model(1), build_noisy_model(2), min_count=10_000)


def test_aligned_model_rotates_unknown_words_and_texts(character_model, tmp_path):
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(24, 24))).Q
    target = spellvec.from_vectors(character_model.words, character_model.vectors @ rotation)
    character_model.aligned_to(target).save(tmp_path / "aligned")
    aligned, strings = spellvec.load(tmp_path / "aligned"), ["piano", "pianno", "zzq"]
    np.testing.assert_allclose(
        aligned.embed(strings), character_model[strings] @ rotation, atol=1e-3
    )
    np.testing.assert_allclose(
        aligned.embed_texts("rivr water"),
        character_model.embed_texts("rivr water") @ rotation,
        atol=1e-3,
    )
    assert aligned.resolve("pianno")[0][0] == "piano"
