from gensim.models.fasttext import ft_ngram_hashes
from hypothesis import given
from hypothesis import strategies as st

from spellvec.text.alphabet import PADDING_ID, UNSEEN_ID_OFFSET, WORD_BOUNDARY_ID, Alphabet
from spellvec.text.subword_ngrams import NgramHasher


def test_encoding_keeps_unseen_characters_distinct():
    encoded = Alphabet("ab").encode_characters(["ba", "", "!猫"]).tolist()
    assert encoded[:2] == [
        [WORD_BOUNDARY_ID, 3, 2, WORD_BOUNDARY_ID],
        [WORD_BOUNDARY_ID, WORD_BOUNDARY_ID, PADDING_ID, PADDING_ID],
    ]
    assert encoded[2] == [
        WORD_BOUNDARY_ID,
        UNSEEN_ID_OFFSET + ord("!"),
        UNSEEN_ID_OFFSET + ord("猫"),
        WORD_BOUNDARY_ID,
    ]


@given(st.lists(st.text(max_size=12), min_size=1, max_size=5), st.integers(1, 3), st.integers(3, 6))
def test_ngram_hashes_match_fasttext(words, min_n, max_n):
    hashes, offsets = NgramHasher(min_n=min_n, max_n=max_n, buckets=2_000_000).hash_words(words)
    for word, start, stop in zip(words, offsets, offsets[1:], strict=False):
        assert sorted(hashes[start:stop]) == sorted(ft_ngram_hashes(word, min_n, max_n, 2_000_000))


@given(st.text(st.characters(codec="ascii"), max_size=12), st.integers(1, 3), st.integers(3, 6))
def test_single_word_hashes_match_batch_hashes(word, min_n, max_n):
    hasher = NgramHasher(min_n=min_n, max_n=max_n, buckets=1000)
    single_hashes = hasher.hash_words([word])[0].tolist()
    assert hasher.hash_words([word, word])[0].tolist() == single_hashes * 2
