"""The base class of every model, with the public API for embedding and for gensim's queries."""

import abc
import dataclasses
import functools
import itertools
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Unpack, cast, get_args, overload

import numpy as np
import numpy.typing as npt

from spellvec.core import registry
from spellvec.core.arrays import (
    Arrays,
    Floats,
    Ints,
    average_bags,
    compute_inverse_norms,
    compute_offsets,
    get_nonzero_row_mask,
    iter_text_batches,
    normalize_rows,
)
from spellvec.errors import MissingWordError, SpellvecError
from spellvec.models import arguments
from spellvec.models.key_lookup import KeyIndexer, get_key_tokenizer
from spellvec.models.model_state import ModelFiles, ModelState
from spellvec.models.neighbor_search import (
    Filters,
    Neighbors,
    NeighborSearch,
    SearchLimits,
    SearchResult,
)
from spellvec.models.provenance import Provenance
from spellvec.models.queries import Key, Keys, QueryEncoder, WeightedKeys, parse_keys, parse_queries
from spellvec.tabular.frames import iter_texts, unwrap_column
from spellvec.text.phrases import PhraseTokenIndexer, PhraseTrie
from spellvec.text.segmentation import has_unspaced_words
from spellvec.text.token_indexer import (
    TokenIndexer,
    index_words,
    is_one_short_text,
    iter_line_chunks,
    split_lines,
)
from spellvec.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from spellvec.models.character.text_correction import CorrectionModel
    from spellvec.spelling.spelling_pairs import SpellingSource

_SIF_SMOOTHING = 1e-3
"""The `a` of the smooth inverse frequency weight a / (a + frequency) of Arora et al."""
_SCRIPT_SAMPLE_SIZE = 5000
"""The number of words from which to detect a script that is written without spaces."""
_TEXT_BATCH_CHARACTERS = 1 << 24
_TOKENIZATION_CHUNK_CHARACTERS = 1 << 17
"""Small enough for a chunk to stay in the CPU cache."""
Pooling = Literal["auto", "mean"]
_POOLINGS = get_args(Pooling)
TextRole = Literal["query", "document"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Vocabulary:
    """A model's known words, most frequent first, with their counts and their tokenizer."""

    words: list[str]
    counts: Ints | None = None
    tokenizer: Tokenizer | None = None
    """None for vectors from another tool, whose words are looked up exactly as given."""


class WordVectors(abc.ABC):
    """A model: vectors for words and texts, and the queries of gensim's `KeyedVectors`.

    `load`, `train`, `distill` and `from_vectors` return one. `model[word]` is a word's vector,
    `word in model` tests whether it has one, and `len(model)` is the number of known words.
    """

    kind: ClassVar[str]
    """The name that identifies the class in a saved model."""
    words: list[str]
    """The known words, most frequent first. `most_similar` searches these."""
    counts: Ints | None
    """The training count of each of `words`, or None if the model's format stores no counts."""
    tokenizer: Tokenizer | None
    """None for another tool's vectors, whose words are looked up exactly as given."""
    dim: int
    """The number of dimensions of a vector."""
    provenance: Provenance
    """The training method, its settings and its measurements."""
    training_state: Arrays
    """The raw parameter matrices, if the model was trained with `keep_state=True`."""
    threads: int | None = None
    """Maximum thread count. None uses all cores."""
    layers = 1
    """The number of layers that `embed_tokens` can return."""
    contextual = False
    """Whether a word's vector depends on its sentence."""
    open_vocabulary = False
    """Whether words outside `words` have vectors too."""
    has_resolver = False
    """Whether `resolve` can map a misspelled string to known words."""
    _is_fine_tuned = False
    _can_tune_all_layers = False
    _has_layer_mixing = False
    """Whether a task head reads a learned mixture of all layers instead of the last layer."""

    def __init__(self, vocabulary: Vocabulary, dim: int) -> None:
        self.words = vocabulary.words
        self.counts = vocabulary.counts
        self.tokenizer = vocabulary.tokenizer
        self.dim = dim
        self.provenance = Provenance(method="imported")
        self.training_state = {}

    # Vocabulary

    @property
    def vocabulary(self) -> Vocabulary:
        """The model's `words`, `counts` and `tokenizer`."""
        return Vocabulary(words=self.words, counts=self.counts, tokenizer=self.tokenizer)

    @property
    def vectors(self) -> Floats:
        """The vectors of `words`, with shape (len(words), dim)."""
        return self._vectors

    @functools.cached_property
    def key_to_index(self) -> dict[str, int]:
        """The index of each known word in `words`."""
        return dict(zip(self.words, itertools.count()))

    @property
    def index_to_key(self) -> list[str]:
        """Gensim's name for `words`."""
        return self.words

    @property
    def vector_size(self) -> int:
        """Gensim's name for `dim`."""
        return self.dim

    @functools.cached_property
    def frequencies(self) -> npt.NDArray[np.float64]:
        """The relative frequency of each of `words`; without counts, estimated by Zipf's law."""
        counts = 1 / np.arange(3, len(self) + 3) if self.counts is None else self.counts.clip(min=1)
        return counts / counts.sum()

    def count(self, word: str) -> int:
        """Return how often `word` occurred in training, or 0 if it is not a known word."""
        word_id, counts = self.key_to_index.get(self.fold(word)), self._require_counts()
        return 0 if word_id is None else int(counts[word_id])

    def fold(self, word: str) -> str:
        """Return the lookup key of `word`: normalized and lowercased as the model's corpus was."""
        arguments.validate_string(word, "word")
        if word in self.key_to_index:
            return word
        if self.tokenizer is None:
            return key if (key := word.replace(" ", "_")) in self.key_to_index else word
        folded = self.tokenizer.fold(word).strip()
        if self.tokenizer.joins_phrases and folded not in self.key_to_index:
            key = " ".join(self.tokenizer.tokenize(folded.replace("_", " ")))
            return key if " " in key and key in self.key_to_index else folded
        return folded

    def __contains__(self, word: object) -> bool:
        return isinstance(word, str) and (
            self.open_vocabulary or self.fold(word) in self.key_to_index
        )

    def __iter__(self) -> Iterator[str]:
        return iter(self.words)

    def __len__(self) -> int:
        return len(self.words)

    def __repr__(self) -> str:
        return f"<spellvec {self.provenance.method} model: {len(self):,} words, dim {self.dim}>"

    # Words

    def embed(self, words: Iterable[str], missing: Literal["error", "zeros"] = "error") -> Floats:
        """Embed words as a float32 array of shape (len(words), dim), or one string as (dim,).

        Args:
            words: any strings, if the vocabulary is open.
            missing: for a word outside a closed vocabulary, "error" raises `MissingWordError`
                and "zeros" returns a zero vector.
        """
        if missing not in ("error", "zeros"):
            raise SpellvecError(f"missing is {missing!r}; it must be 'error' or 'zeros'.")
        if isinstance(words, str):
            return self[words] if words in self else self.embed([words], missing)[0]
        unique_ids: dict[str, int] = defaultdict(itertools.count().__next__)
        inverse = np.fromiter(map(unique_ids.__getitem__, unwrap_column(words)), np.intp)
        keys = self.key_to_index
        unique_words = [word if word in keys else self.fold(word) for word in unique_ids]
        unknown = list(itertools.filterfalse(keys.__contains__, unique_words))
        if unknown and missing == "error" and not self.open_vocabulary:
            raise MissingWordError(
                f"{unknown[0]!r} is not in this model's vocabulary. Use a model that embeds any "
                "string, such as bicharaconv, or pass `missing='zeros'` to embed."
            )
        if not unknown:
            vectors = self._embed_known(self._get_word_ids(unique_words))
        elif len(unknown) == len(unique_words):
            vectors = self._embed_unknown(unknown)
        else:
            word_ids = self._get_word_ids(unique_words)
            is_known = word_ids >= 0
            vectors = np.empty((len(unique_words), self.dim), np.float32)
            vectors[is_known] = self._embed_known(word_ids[is_known])
            vectors[~is_known] = self._embed_unknown(unknown)
        return vectors if len(inverse) == len(vectors) else vectors[inverse]

    def __getitem__(self, words: str | Sequence[str]) -> Floats:
        if not isinstance(words, str):
            return self.embed(words)
        # Single-word lookups are common, so they bypass the batch path.
        if (word_id := self.key_to_index.get(words)) is not None:
            return self._get_known_vector(word_id)
        word = self.fold(words)
        if self.open_vocabulary and word not in self.key_to_index:
            return cast(Floats, self._embed_unknown([word])[0])
        return cast(Floats, self.embed([words])[0])

    def get_vector(self, key: str, norm: bool = False) -> Floats:
        """Return the vector of the word `key`, at unit length if `norm` is true."""
        vector = self.embed([key])[0]
        return normalize_rows(vector) if norm else vector

    def get_mean_vector(
        self,
        keys: Sequence[Key],
        weights: Sequence[float] | None = None,
        pre_normalize: bool = True,
        post_normalize: bool = False,
        ignore_missing: bool = True,
    ) -> Floats:
        """Return the weighted mean of the vectors of `keys`.

        Args:
            keys: words or vectors.
            weights: one for each key. They are equal by default.
            pre_normalize: scale each word's vector to unit length first.
            post_normalize: scale the mean to unit length.
            ignore_missing: skip words without a vector instead of raising an error.
        """
        keys = self._to_word_list(keys) if isinstance(keys, str) else list(unwrap_column(keys))
        weights = [1.0] * len(keys) if weights is None else weights
        if not len(keys) or len(keys) != len(weights):
            raise SpellvecError(
                f"Got {len(keys)} keys and {len(weights)} weights; expected at least one key, and "
                "one weight for each."
            )
        is_used = [not (ignore_missing and isinstance(k, str) and k not in self) for k in keys]
        mean = self._query_encoder.compute_mean(
            list(itertools.compress(keys, is_used)),
            arguments.validate_finite_floats("A weight", weights)[is_used],
            normalize_words=pre_normalize,
        )
        return normalize_rows(mean) if post_normalize else mean

    @overload
    def resolve(self, strings: str, topn: int = ...) -> Neighbors: ...  # type: ignore[overload-overlap]
    @overload
    def resolve(self, strings: Iterable[str], topn: int = ...) -> list[Neighbors]: ...
    def resolve(self, strings: Iterable[str], topn: int = 3) -> Neighbors | list[Neighbors]:
        """Return each string's candidate corrections, as (known word, probability) pairs.

        A known word resolves to itself. A string gets no pairs if it is more likely a new word,
        or several words, than any known word.

        Args:
            strings: for a single string, the result is its list of pairs.
            topn: the maximum number of pairs for a string.
        """
        if not self.has_resolver:
            raise self._create_resolver_error()
        if isinstance(strings, str):
            return self.resolve([strings], topn)[0]
        topn = arguments.validate_positive_int("topn", topn)
        words = list(map(self.fold, unwrap_column(strings)))
        unknown = [word for word in dict.fromkeys(words) if word not in self.key_to_index]
        corrections = dict(zip(unknown, self._resolve_unknown(unknown), strict=True))
        return [corrections.get(word, [(word, 1.0)])[:topn] for word in words]

    def _create_resolver_error(self) -> SpellvecError:
        return SpellvecError(
            f"This {self.provenance.method} model has no resolver. Use spellvec distill to make a "
            "model that has one."
        )

    # Texts

    @overload
    def correct_texts(  # type: ignore[overload-overlap]
        self,
        texts: str,
        protected_words: Iterable[str] = ...,
        min_probability: float = ...,
        variants: SpellingSource | None = ...,
    ) -> str: ...
    @overload
    def correct_texts(
        self,
        texts: Iterable[str],
        protected_words: Iterable[str] = ...,
        min_probability: float = ...,
        variants: SpellingSource | None = ...,
    ) -> list[str]: ...
    def correct_texts(
        self,
        texts: Iterable[str],
        protected_words: Iterable[str] = (),
        min_probability: float = 0.5,
        variants: SpellingSource | None = None,
    ) -> str | list[str]:
        """Return `texts` with their misspellings corrected in context, and all else as typed.

        Args:
            texts: as for `embed_texts`. For a single string, the result is a string.
            protected_words: words that are never changed, in any case.
            min_probability: the minimum probability of a correction. 1 applies only `variants`.
            variants: misspellings that are always replaced: a file as `spellvec variants` writes
                it, the result of `spellvec.variants`, or a mapping from spelling to word.
        """
        from spellvec.models.character.text_correction import TextCorrector

        model = self._get_correction_model()
        corrector = TextCorrector(model, protected_words, min_probability, variants)
        corrected = list(corrector.correct_texts(iter_texts(texts, "texts")))
        return corrected[0] if isinstance(texts, str) else corrected

    def embed_texts(self, texts: Iterable[str], pooling: Pooling = "auto") -> Floats:
        """Embed texts as a float32 array of shape (len(texts), dim), or one string as (dim,).

        A model with a resolver corrects misspelled words from their context. Words without a
        vector are skipped, and a text without any vector gets zeros.

        Args:
            texts: a list or a column of texts, or a data frame with a column `text`.
            pooling: "mean" averages the word vectors, with lower weights for frequent words.
                "auto" also applies the model's text network to that mean, if it has one.
        """
        if pooling not in _POOLINGS:
            raise SpellvecError(f"pooling is {pooling!r}; it must be 'auto' or 'mean'.")
        return _embed_in_batches(texts, lambda batch: self._embed_texts(batch, pooling))

    def embed_queries(self, texts: Iterable[str]) -> Floats:
        """Embed search queries: `embed_texts`, with a sentence-transformer's query prompt.

        Args:
            texts: as for `embed_texts`.
        """
        return _embed_in_batches(texts, lambda batch: self._embed_for_role(batch, "query"))

    def embed_documents(self, texts: Iterable[str]) -> Floats:
        """Embed texts to be searched: `embed_texts`, with a sentence-transformer's document prompt.

        Args:
            texts: as for `embed_texts`.
        """
        return _embed_in_batches(texts, lambda batch: self._embed_for_role(batch, "document"))

    def embed_tokens(
        self, sentences: Iterable[Sequence[str]], layer: int | Literal["all"] = -1
    ) -> list[Floats]:
        """Return an array of shape (word_count, dim) for each sentence.

        A static model has one layer, and returns zeros for a word without a vector.

        Args:
            sentences: lists of words.
            layer: an index from 0, or from the end if it is negative. With "all", each array has
                shape (layers, word_count, dim).
        """
        word_lists = [words if isinstance(words, str) else list(words) for words in sentences]
        for words in word_lists:
            if isinstance(words, str) or not all(isinstance(word, str) for word in words):
                raise SpellvecError(
                    'embed_tokens takes lists of words, such as [["the", "river", "bank"]]; got '
                    f"the sentence {words!r:.40}."
                )
        if layer != "all" and layer not in range(-self.layers, self.layers):
            raise SpellvecError(f"layer is {layer!r}; expected 0 to {self.layers - 1}, or 'all'.")
        layers = list(range(self.layers)) if layer == "all" else [layer % self.layers]
        states = self._embed_tokens(list(map(list, word_lists)), layers)
        return states if layer == "all" else [state[0] for state in states]

    @functools.cached_property
    def text_tokenizer(self) -> Tokenizer:
        """The tokenizer of `embed_texts`: `tokenizer`, or else one inferred from `words`."""
        # If imported words have no capitals, text is lowercased, or capitalized words would be
        # dropped silently. The revision is fixed, because no saved field records it.
        return self.tokenizer or Tokenizer(
            revision=2,
            keep_case=any(map(str.istitle, self.words)),
            segments=has_unspaced_words(self.words[:_SCRIPT_SAMPLE_SIZE]),
        )

    def numbering(self) -> TokenIndexer:
        """Create a token indexer that recognizes this model's words and phrases in raw text."""
        if self.tokenizer is None:
            return KeyIndexer(get_key_tokenizer(self))
        if self.tokenizer.joins_phrases:
            return PhraseTokenIndexer(self.tokenizer, self._phrase_trie)
        return TokenIndexer(self.tokenizer)

    def number_words(self, texts: list[str]) -> tuple[list[str], Ints]:
        """Tokenize `texts`, and return their distinct words and their concatenated token IDs.

        A token ID indexes the returned words, and -1 marks the end of each text.
        """
        if (words := self._tokenize_single_text(texts)) is not None:
            return index_words(words)
        indexer, chunks = self.numbering(), iter_line_chunks(texts, _TOKENIZATION_CHUNK_CHARACTERS)
        token_ids = np.concatenate(list(indexer.encode_chunks(chunks)))
        return indexer.words, token_ids

    # Similarities

    def similarity(self, w1: str, w2: str) -> float:
        """Return the cosine similarity of the words `w1` and `w2`."""
        first, second = normalize_rows(self.embed([w1, w2]))
        return float(first @ second)

    def n_similarity(self, ws1: Sequence[str], ws2: Sequence[str]) -> float:
        """Return the cosine similarity of the mean vectors of the word lists `ws1` and `ws2`."""
        first = self.get_mean_vector(ws1, pre_normalize=False, post_normalize=True)
        return float(first @ self.get_mean_vector(ws2, pre_normalize=False, post_normalize=True))

    def distance(self, w1: str, w2: str) -> float:
        """Return the cosine distance of the words `w1` and `w2`: 1 minus their similarity."""
        return 1 - self.similarity(w1, w2)

    def distances(self, word_or_vector: Key, other_words: Iterable[str] | None = ()) -> Floats:
        """Return the cosine distance from `word_or_vector` to each of `other_words`.

        If `other_words` is empty, the distances are to all known words.
        """
        query_vectors = self._query_encoder.encode_keys([word_or_vector], normalize_words=False)
        direction = normalize_rows(query_vectors[0])
        if others := self._to_word_list(() if other_words is None else other_words):
            return 1 - normalize_rows(self.embed(others)) @ direction
        return 1 - self.vectors @ direction * self._inverse_norms

    def closer_than(self, key1: str, key2: str) -> list[str]:
        """Return the other known words that are nearer to `key1` than `key2` is, in index order."""
        distances = self.distances(key1)
        first_id, second_id = (self.key_to_index.get(self.fold(key)) for key in (key1, key2))
        threshold = self.distance(key1, key2) if second_id is None else distances[second_id]
        return [self.words[i] for i in np.flatnonzero(distances < threshold) if i != first_id]

    def rank(self, key1: str, key2: str) -> int:
        """Return the rank of `key2` among the neighbors of `key1`, starting at 1."""
        return len(self.closer_than(key1, key2)) + 1

    def most_similar_to_given(self, key1: str, keys_list: Iterable[str]) -> str:
        """Return the word of `keys_list` that is nearest to `key1`."""
        if not (words := self._to_word_list(keys_list)):
            raise SpellvecError("keys_list is empty. Give at least one word to choose from.")
        return words[int(self.distances(key1, words).argmin())]

    def doesnt_match(self, words: Sequence[str]) -> str:
        """Return the word farthest from the mean of `words`, skipping those without a vector."""
        if isinstance(words, str):
            raise SpellvecError(f"words is the string {words!r:.40}; expected a list. Split it.")
        words = arguments.to_string_list(words)
        if not (present := [word for word in words if word in self]):
            raise SpellvecError(f"None of {words} has a vector. Give words that the model knows.")
        vectors = normalize_rows(self.embed(present))
        return present[int((vectors @ vectors.mean(0)).argmin())]

    # Nearest neighbors

    @overload
    def most_similar(
        self,
        positive: Keys = ...,
        negative: Keys = ...,
        topn: int = ...,
        **limits: Unpack[SearchLimits],
    ) -> Neighbors: ...
    @overload
    def most_similar(
        self,
        positive: Keys = ...,
        negative: Keys = ...,
        *,
        topn: None,
        **limits: Unpack[SearchLimits],
    ) -> Floats: ...
    def most_similar(
        self,
        positive: Keys = None,
        negative: Keys = None,
        topn: int | None = 10,
        **limits: Unpack[SearchLimits],
    ) -> SearchResult:
        """Return the (word, cosine) pairs nearest to the mean of the keys, excluding the keys.

        Args:
            positive: one key or several. A key is a word, a vector, or a pair of either and its
                weight.
            negative: keys to subtract.
            topn: the number of pairs. With None, the result is the cosine of every searched word.
            **limits: `restrict_vocab`, `candidates`, `min_count` and `exclude_variants`.
        """
        return self.most_similar_batch([positive], [negative], topn, **limits)[0]

    def most_similar_batch(
        self,
        positives: Iterable[Keys],
        negatives: Iterable[Keys] | None = None,
        topn: int | None = 10,
        **limits: Unpack[SearchLimits],
    ) -> list[Neighbors]:
        """Run `most_similar` for many queries, in one pass over the vectors.

        Args:
            positives: the key or keys of each query.
            negatives: the keys to subtract in each query, with None for a query that has none.
            topn: the number of pairs for a query. With None, it gets an array of all cosines.
            **limits: `restrict_vocab`, `candidates`, `min_count` and `exclude_variants`.
        """
        topn = arguments.validate_optional_int("topn", topn)
        queries = parse_queries(positives, negatives)
        query_vectors = self._query_encoder.encode_queries(queries)
        search = self._create_search(limits)
        return [
            cast(Neighbors, search.select_neighbors(scores, topn, self._get_query_words(query)))
            for query, scores in zip(queries, search.iter_cosines(query_vectors), strict=True)
        ]

    def similar_by_word(
        self,
        word: str,
        topn: int | None = 10,
        restrict_vocab: int | None = None,
        **filters: Unpack[Filters],
    ) -> SearchResult:
        """Run `most_similar` for one `word`, with its `topn`, `restrict_vocab` and `filters`."""
        limits: SearchLimits = {"restrict_vocab": restrict_vocab, **filters}
        return self.most_similar_batch([[word]], None, topn, **limits)[0]

    def similar_by_vector(
        self,
        vector: npt.ArrayLike,
        topn: int | None = 10,
        restrict_vocab: int | None = None,
        **filters: Unpack[Filters],
    ) -> SearchResult:
        """Run `most_similar` for one `vector`, with its `topn`, `restrict_vocab` and `filters`."""
        limits: SearchLimits = {"restrict_vocab": restrict_vocab, **filters}
        return self.most_similar_batch([[np.asarray(vector)]], None, topn, **limits)[0]

    def most_similar_cosmul(
        self,
        positive: Keys = None,
        negative: Keys = None,
        topn: int | None = 10,
        restrict_vocab: int | None = None,
        **filters: Unpack[Filters],
    ) -> SearchResult:
        """Solve an analogy with 3CosMul, the multiplicative objective of Levy and Goldberg (2014).

        `positive`, `negative`, `topn`, `restrict_vocab` and `filters` are as for `most_similar`.
        """
        topn = arguments.validate_optional_int("topn", topn)
        if not (positives := parse_keys(positive, 1.0)):
            raise SpellvecError("positive is empty. Give at least one positive word.")
        query = positives + parse_keys(negative, -1.0)
        search = self._create_search({"restrict_vocab": restrict_vocab, **filters})
        vectors = self._query_encoder.encode_keys([key for key, _ in query], normalize_words=True)
        scores = search.compute_cosmul_scores(vectors, len(positives))
        return search.select_neighbors(scores, topn, self._get_query_words(query))

    # Derived models and saving. The return types are quoted for `inspect.signature`.

    def vectors_for_all(
        self, keys: Iterable[str], allow_inference: bool = True, copy_vecattrs: bool = False
    ) -> "WordVectors":  # noqa: UP037
        """Return a `TableVectors` of the distinct `keys` that have a vector, in their order.

        Args:
            keys: any strings.
            allow_inference: also keep words outside `words`, if this model can embed them.
            copy_vecattrs: keep the words' counts, if this model has counts.
        """
        words = [
            word
            for word in dict.fromkeys(self._to_word_list(keys))
            if (word in self if allow_inference else self.fold(word) in self.key_to_index)
        ]
        if not words:
            raise SpellvecError("None of the keys has a vector. Give words that the model knows.")
        has_counts = copy_vecattrs and self.counts is not None
        counts = np.array(list(map(self.count, words)), np.int64) if has_counts else None
        # With the tokenizer, text is folded and could not match a key that is not.
        tokenizer = self.tokenizer if all(self.fold(word) == word for word in words) else None
        vocabulary = Vocabulary(words=words, counts=counts, tokenizer=tokenizer)
        return cast(WordVectors, registry.get_model_class("table")(vocabulary, self.embed(words)))

    def aligned_to(self, other: "WordVectors") -> "WordVectors":  # noqa: UP037
        """Return this model rotated into the space of `other`, so that their vectors compare.

        The model's own similarities do not change. Unseen words and texts are rotated too.
        """
        return cast(WordVectors, registry.get_model_class("aligned")._fit_rotation(self, other))

    def save(
        self, path: str | os.PathLike[str], format: str = "spellvec", *, overwrite: bool = False
    ) -> None:
        """Write a model directory, or a file in another tool's format.

        Args:
            path: the output path. A file that ends in .gz, .bz2, .xz or .zst is compressed.
            format: any format of `spellvec convert --to`, such as "word2vec-text" or "onnx".
            overwrite: replace an existing model or file at `path`.
        """
        if format not in (formats := registry.list_writable_formats()):
            raise SpellvecError(f"The format {format!r} is unknown. Use {', '.join(formats)}.")
        entry = registry.FORMATS[format]
        entry.import_function(entry.write)(self, Path(path).expanduser(), overwrite=overwrite)

    @functools.cached_property
    def fingerprint(self) -> str:
        """A hash of everything that determines the vectors. Recompute stored ones if it changes."""
        tokenizer = self.tokenizer and self.tokenizer.to_dict()
        counts = None if self.counts is None else self.counts.tolist()
        return self.to_state().compute_digest([self.kind, self.words, counts, tokenizer])

    # Methods that subclasses implement or override

    @abc.abstractmethod
    def to_state(self) -> ModelState:
        """Return everything to save, apart from the vocabulary and the provenance."""

    @classmethod
    @abc.abstractmethod
    def from_state(cls, vocabulary: Vocabulary, files: ModelFiles) -> WordVectors:
        """Rebuild a model from its `vocabulary` and the `files` that were saved from `to_state`."""

    @abc.abstractmethod
    def _embed_known(self, word_ids: Ints) -> Floats:
        """Return shape (len(word_ids), dim), where `word_ids` index `words`."""

    def _embed_unknown(self, words: list[str]) -> Floats:
        """Return shape (len(words), dim) for folded out-of-vocabulary `words`."""
        return np.zeros((len(words), self.dim), np.float32)

    def _get_known_vector(self, word_id: int) -> Floats:
        """Return a new array with the vector of `words[word_id]`."""
        return cast(Floats, self._embed_known(np.array([word_id]))[0])

    def _get_correction_model(self) -> CorrectionModel:
        """Return the components that `correct_texts` uses. Raise if there is no resolver."""
        raise self._create_resolver_error()

    def _resolve_unknown(self, words: list[str]) -> list[Neighbors]:
        """Return the candidate corrections of each of the folded out-of-vocabulary `words`."""
        return [[] for _ in words]

    def _embed_texts(self, texts: list[str], pooling: Pooling) -> Floats:
        """Embed one batch of `embed_texts`, as shape (len(texts), dim)."""
        return self._pool_texts(texts)

    def _embed_for_role(self, texts: list[str], role: TextRole) -> Floats:
        """Embed one batch of `embed_queries` or `embed_documents`, with any prompt for `role`."""
        return self._embed_texts(texts, "auto")

    def _pool_texts(self, texts: list[str]) -> Floats:
        """Return the mean of each text's word vectors, weighted by smooth inverse frequency."""
        words, token_ids = self.number_words(texts)
        vectors = self.embed(words, missing="zeros")
        weights = self._frequency_weights[self._get_word_ids(words)] * get_nonzero_row_mask(vectors)
        indices, offsets = split_lines(token_ids)
        return average_bags(vectors, indices, weights[indices], offsets)

    def _embed_tokens(self, sentences: list[list[str]], layers: list[int]) -> list[Floats]:
        """Return an array of shape (len(layers), len(sentence), dim) for each sentence."""
        vectors = self.embed(itertools.chain(*sentences), missing="zeros")
        return np.split(vectors[None], compute_offsets(list(map(len, sentences)))[1:], axis=1)[:-1]

    def _get_fixed_options(self) -> dict[str, object]:
        """Return the options that training must keep when it is initialized from this model.

        `refine` is off, because refinement would move the vectors out of this model's space.
        """
        tokenizer = self.text_tokenizer
        casing = {"keep_case": tokenizer.keep_case, "language": tokenizer.language}
        return {**casing, "dim": self.dim, "refine": False}

    @functools.cached_property
    def _vectors(self) -> Floats:
        return self._embed_known(np.arange(len(self)))

    # Private helpers

    @functools.cached_property
    def _inverse_norms(self) -> Floats:
        return compute_inverse_norms(self.vectors)

    @functools.cached_property
    def _frequency_weights(self) -> Floats:
        """The smooth inverse frequency weight of each known word, then 1 for word ID -1."""
        counts = np.zeros(len(self)) if self.counts is None else self.counts
        frequencies = np.append(counts / max(counts.sum(), 1), 0)
        return np.asarray(_SIF_SMOOTHING / (_SIF_SMOOTHING + frequencies), np.float32)

    @functools.cached_property
    def _phrase_trie(self) -> PhraseTrie:
        return PhraseTrie(self.words, self.text_tokenizer)

    @property
    def _query_encoder(self) -> QueryEncoder:
        return QueryEncoder(self.embed, self.dim)

    def _tokenize_single_text(self, texts: list[str]) -> list[str] | None:
        """Return the words of `texts` if it is one short text that needs no token indexer."""
        if (
            (tokenizer := self.tokenizer)
            and not tokenizer.joins_phrases
            and is_one_short_text(texts)
        ):
            return tokenizer.tokenize(texts[0])
        return None

    def _get_word_ids(self, words: list[str]) -> Ints:
        """Return the index in `self.words` of each of the folded `words`, or -1 if unknown."""
        word_ids = map(self.key_to_index.get, words, itertools.repeat(-1))
        return np.fromiter(word_ids, np.intp, len(words))

    def _get_query_words(self, query: WeightedKeys) -> set[str]:
        return {self.fold(key) for key, _ in query if isinstance(key, str)}

    def _require_counts(self) -> Ints:
        if self.counts is None:
            raise SpellvecError(
                "This model has no word counts: its file format stores none. "
                "To search only frequent words, use restrict_vocab or limit."
            )
        return self.counts

    def _to_word_list(self, words: Any) -> list[str]:
        """Convert `words` to a list. A single string must be one word or one known phrase."""
        has_spaces = isinstance(words, str) and len(words.split()) > 1
        if has_spaces and self.fold(words) not in self.key_to_index:
            raise SpellvecError(
                f"Got the string {words!r:.40}; expected a list of words. Split it, or put it in "
                "a list if it is one phrase."
            )
        return arguments.to_string_list(words)

    def _create_search(self, limits: SearchLimits) -> NeighborSearch:
        """Create a search over the words that pass `limits`."""
        if unknown := limits.keys() - SearchLimits.__optional_keys__:
            raise TypeError(f"A search takes no argument {unknown.pop()!r}.")
        max_words = arguments.validate_optional_int("restrict_vocab", limits.get("restrict_vocab"))
        candidates, min_count = limits.get("candidates"), limits.get("min_count")
        exclude_variants = bool(limits.get("exclude_variants"))
        rows: slice | Ints = slice(max_words or None)
        words = self.words[:max_words] if max_words else self.words
        if min_count:
            rows = np.flatnonzero(self._require_counts()[rows] >= min_count)
            words = [self.words[word_id] for word_id in rows]
        if candidates is None:
            vectors = self.vectors[rows]
            return NeighborSearch(words, vectors, self._inverse_norms[rows], exclude_variants)
        allowed = set(words) if max_words or min_count else self
        folded = dict.fromkeys(map(self.fold, self._to_word_list(candidates)))
        words = [word for word in folded if word in allowed]
        vectors = self.embed(words)
        return NeighborSearch(words, vectors, compute_inverse_norms(vectors), exclude_variants)


def _embed_in_batches(texts: Iterable[str], embed_batch: Callable[[list[str]], Floats]) -> Floats:
    """Apply `embed_batch` to batches of bounded size. A single string gives shape (dim,)."""
    if isinstance(texts, str):
        return cast(Floats, embed_batch([str(texts)])[0])
    if (
        type(texts) is list
        and set(map(type, texts)) == {str}
        and sum(map(len, texts)) + len(texts) <= _TEXT_BATCH_CHARACTERS
    ):
        return embed_batch(texts)
    batches = iter_text_batches(iter_texts(texts, "texts"), _TEXT_BATCH_CHARACTERS)
    batch_vectors = list(map(embed_batch, batches)) or [embed_batch([])]
    return np.concatenate(batch_vectors) if len(batch_vectors) > 1 else batch_vectors[0]
