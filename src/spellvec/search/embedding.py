"""The embeddings of an index's queries and records."""

from collections.abc import Iterable

import numpy as np

from spellvec.core.arrays import Floats, normalize_rows
from spellvec.models.character.character_vectors import CharacterVectors
from spellvec.models.word_vectors import WordVectors
from spellvec.search.records import RecordSchema
from spellvec.search.tokenization import CELL_SEPARATOR, rewrite_for_embedding
from spellvec.text.sparse_features import tokenize_texts


class SearchEmbedder:
    """A model, with the settings that must be equal for queries and records."""

    def __init__(
        self, model: WordVectors, *, uses_prompts: bool = True, literal_words: Iterable[str] = ()
    ) -> None:
        """Wrap `model`. `uses_prompts` is false only for format 1, which applied no prompts."""
        self.model, self.uses_prompts = model, uses_prompts
        self.literal_words: list[str] = []
        """The catalog's words that `model` would otherwise correct as misspellings, sorted."""
        self._adapted_model = model
        self.set_literal_words(literal_words)

    def set_literal_words(self, words: Iterable[str]) -> None:
        """Stop correcting exactly the folded `words` from now on, if the model corrects any."""
        literal_words = sorted(set(words))
        if isinstance(self.model, CharacterVectors) and literal_words != self.literal_words:
            self._adapted_model = self.model.with_literal_words(literal_words)
            self.literal_words = literal_words

    def learn_literal_words(self, records: list[str], schema: RecordSchema) -> None:
        """Add to `literal_words` the apparent misspellings that many of the `records` contain."""
        if isinstance(self.model, CharacterVectors) and len(records) > 1:
            texts = [rewrite_for_embedding(schema.format_record(record)) for record in records]
            tokens = tokenize_texts(texts, self.model.text_tokenizer)
            frequencies = np.bincount(tokens.to_count_matrix().indices, minlength=len(tokens.words))
            counts = dict(zip(tokens.words, frequencies.tolist(), strict=True))
            self.set_literal_words([*self.literal_words, *self.model.find_literal_words(counts)])

    def prune_literal_words(self, texts: list[str]) -> None:
        """Drop the `literal_words` that none of `texts` contains, after a removal."""
        if self.literal_words:
            texts = list(map(rewrite_for_embedding, texts))
            words = tokenize_texts(texts, self.model.text_tokenizer).words
            self.set_literal_words(set(self.literal_words).intersection(words))

    def embed_texts(self, texts: list[str], *, is_query: bool) -> Floats:
        """Return the (texts, dim) embeddings of `texts`, with zeros for a blank text.

        The model's query prompt is applied if `is_query`, and otherwise its document prompt.
        """
        model = self._adapted_model
        embed = model.embed_queries if is_query else model.embed_documents
        if not self.uses_prompts:
            embed = model.embed_texts
        vectors = embed(list(map(rewrite_for_embedding, texts)))
        vectors[[not text.strip() for text in texts]] = 0
        return vectors

    def embed_records(self, records: list[str], schema: RecordSchema) -> Floats:
        """Return the (records, dim) embeddings of `records`, which need not have unit norm.

        Columns of equal weight are embedded as one text. Otherwise the cells' unit vectors are
        summed, each times its column's weight and the square root of its length.
        """
        weights = schema.relative_weights
        if len(set(weights)) <= 1:
            return self.embed_texts(list(map(schema.format_record, records)), is_query=False)
        vectors = np.zeros((len(records), self.model.dim), np.float32)
        columns = zip(*(record.split(CELL_SEPARATOR) for record in records), strict=True)
        for weight, cells in zip(weights, columns, strict=True):
            factors = weight * np.sqrt(np.fromiter(map(len, cells), np.float32))
            cell_vectors = normalize_rows(self.embed_texts(list(cells), is_query=False))
            vectors += factors[:, None] * cell_vectors
        return vectors
