"""Encoding with the backend of a transformers tokenizer, which is always of tokenizers 0.x."""

from tokenizers import Tokenizer

from spellvec.text.subword_tokenizer import replace_surrogates


def encode_subwords(tokenizer: Tokenizer, texts: list[str]) -> list[list[int]]:
    """Return the subword ids of each of `texts`, without special tokens."""
    texts = list(map(replace_surrogates, texts))
    encodings = tokenizer.encode_batch_fast(texts, add_special_tokens=False)
    return [encoding.ids for encoding in encodings]
