"""Code points from all 17 planes, with lone surrogates and unassigned ones."""

import random
import sys
from pathlib import Path

import numpy as np
import pytest

import spellvec
from spellvec.spelling.letters import DIGITS, JOINERS, EditAlphabet
from spellvec.text.alphabet import Alphabet

SAVED_MODELS = Path(__file__).parents[1] / "formats" / "saved" / "v3"
PLANE_SIZE = 0x10000
# Offsets in a plane: controls, ASCII, an accent, an ideograph, surrogates and noncharacters.
EDGE_OFFSETS = (0, 0x0A, 0x20, 0x27, 0x35, 0x61, 0x301, 0x4E00, 0xD800, 0xDFFF, 0xFDD0, 0xFFFF)


def generate_strings(seed):
    rng, strings = random.Random(seed), []
    for plane_start in range(0, sys.maxunicode, PLANE_SIZE):
        for offset in (*EDGE_OFFSETS, *rng.sample(range(PLANE_SIZE), 12)):
            character = chr(plane_start + offset)
            template = rng.choice(["{0}", "{0}iver", "oce{0}n", "a {0}{0} wave", "pian{0}"])
            strings.append(template.format(character))
    rng.shuffle(strings)
    return strings


@pytest.mark.parametrize("name", ["en", "character", "subword", "table", "model2vec", "bert"])
def test_every_plane_is_embedded_and_indexed(name):
    model = spellvec.load(name if name == "en" else SAVED_MODELS / name, device="cpu")
    strings = generate_strings(seed=0)
    for embed in (lambda words: model.embed(words, missing="zeros"), model.embed_texts):
        vectors = embed(strings)
        assert vectors.shape == (len(strings), model.dim)
        assert np.isfinite(vectors).all()
        # A string's vector does not depend on the other strings of its batch.
        expected = [embed([string])[0] for string in strings[:40]]
        np.testing.assert_allclose(vectors[:40], expected, atol=1e-3)

    np.testing.assert_allclose(model.embed_queries(strings), vectors, atol=1e-5)
    np.testing.assert_allclose(model.embed_documents(strings), vectors, atol=1e-5)

    texts = [f"{string} {index}" for index, string in enumerate(strings)]
    results = spellvec.Index(texts, model).search(texts, 1)
    assert [matches[0].text for matches in results] == texts


def test_supplementary_code_points_do_not_alias_letters():
    alphabet = EditAlphabet("ab\U0002000b" + JOINERS + DIGITS)
    supplementary = "".join(map(chr, range(0x30000, sys.maxunicode + 1)))
    supplementary_ids = alphabet.encode_strings([supplementary]).letter_ids[1:-1]
    assert len(supplementary_ids) == len(supplementary)
    assert supplementary_ids.min() >= alphabet.unknown_id
    ideograph_ids = alphabet.encode_strings(["".join(map(chr, range(0x3400, 0xA000)))]).letter_ids
    assert not np.isin(ideograph_ids, supplementary_ids).any()
    letter_ids = alphabet.encode_strings(["\U0002000b\x0b"]).letter_ids
    assert letter_ids[1:3].tolist() == [3, alphabet.unknown_id + 0x0B]


def test_the_encoder_alphabet_keeps_all_code_points_distinct():
    characters = list(map(chr, range(sys.maxunicode + 1)))
    character_ids = Alphabet("ab\U0002000b").encode_characters(characters)[:, 1]
    assert len(np.unique(character_ids)) == len(characters)
