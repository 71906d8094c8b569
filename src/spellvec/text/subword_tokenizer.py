"""A tokenizer.json file, run by any supported release of the tokenizers library.

A base install resolves to tokenizers 1.x, while transformers requires 0.x. In 1.x a `Tokenizer` is
only a specification: `compile()` returns the object that encodes, and nothing serializes it.
"""

from collections.abc import Sequence
from typing import Any


def replace_surrogates(text: str) -> str:
    """Replace lone surrogates, which the tokenizers library rejects, with "?"."""
    return text.encode("utf-8", "replace").decode()


class SubwordTokenizer:
    """Encodes texts to subword ids, without special tokens, and decodes ids to texts."""

    def __init__(self, serialized: bytes) -> None:
        """`serialized` is the content of tokenizer.json. It is kept, and saved unchanged."""
        import tokenizers

        self.serialized = serialized
        tokenizer_class: Any = tokenizers.Tokenizer  # Its methods depend on the release.
        if hasattr(tokenizer_class, "compile"):
            self._backend = tokenizer_class.from_str(serialized.decode()).compile()
        else:
            self._backend = tokenizer_class.from_buffer(serialized)

    @property
    def vocabulary_size(self) -> int:
        return int(self._backend.get_vocab_size())

    def get_tokens(self) -> list[str]:
        return list(self._backend.get_vocab())

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Return the subword ids of each of `texts`."""
        # In 0.x, `encode_batch` also computes offsets, which is slower.
        encode_batch = getattr(self._backend, "encode_batch_fast", self._backend.encode_batch)
        encodings = encode_batch(list(map(replace_surrogates, texts)), add_special_tokens=False)
        return [encoding.ids for encoding in encodings]

    def decode(self, sequences: Sequence[Sequence[int]]) -> list[str]:
        """Return the text of each of `sequences` of subword ids."""
        return list(map(self._backend.decode, sequences))
