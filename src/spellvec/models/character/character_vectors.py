"""The BiCharaConv model: stored embeddings of known words; a resolver and encoder for the rest."""

import copy
import dataclasses
import functools
import json
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, Self, cast

from spellvec.core.arrays import Floats, Ints
from spellvec.errors import SpellvecError
from spellvec.models.character.context_resolution import ContextModel
from spellvec.models.character.embedding_store import (
    EmbeddingStore,
    EncoderEmbeddings,
    load_embedding_store,
)
from spellvec.models.character.encoder_runtime import OnnxEncoder
from spellvec.models.character.resolver import COMPOUND, TOP_CANDIDATE_COUNT, Resolver
from spellvec.models.character.text_embedder import TextEmbedder
from spellvec.models.character.text_network_runtime import TextNetwork
from spellvec.models.character.text_resolution import ResolvedStrings, TextResolver
from spellvec.models.character.word_cache import WordCache
from spellvec.models.model_state import ModelFiles, ModelState
from spellvec.models.neighbor_search import Neighbors
from spellvec.models.word_vectors import Pooling, Vocabulary, WordVectors
from spellvec.spelling.compound_splitting import split_at_separators
from spellvec.spelling.outcome_scoring import OutcomeScorer
from spellvec.spelling.spelling_model import SpellingModel
from spellvec.text.alphabet import Alphabet

if TYPE_CHECKING:
    from spellvec.models.character.text_correction import CorrectionModel

ENCODER_FILE = "encoder.onnx"
VARIANTS_FILE = "variants.json"
_MIN_CORRECTION_PROBABILITY = 0.005
_CACHED_PROPERTIES = ("_vectors", "resolver", "reader", "_text_embedders")


class CharacterVectors(WordVectors):
    """The BiCharaConv model: stored rows for known words; a resolver and an encoder for the rest.

    Without `rows` and `spellings` it is the paper's pure encoder.
    """

    kind = "character"
    open_vocabulary = True

    def __init__(
        self,
        vocabulary: Vocabulary,
        encoder: OnnxEncoder,
        rows: EmbeddingStore | None = None,
        spellings: SpellingModel | None = None,
        context: ContextModel | None = None,
        text_network: TextNetwork | None = None,
    ) -> None:
        super().__init__(vocabulary, encoder.dim)
        self.encoder = encoder
        self.rows = rows or EncoderEmbeddings(encoder, vocabulary.words)
        self.spellings = spellings
        self.context = context
        self.text_network = text_network
        self.has_resolver = spellings is not None
        self._cache = WordCache(encoder.dim)
        self._literal_words: frozenset[str] = frozenset()

    def with_texts(
        self, context: ContextModel | None, text_network: TextNetwork | None
    ) -> CharacterVectors:
        """Return a model with the same word vectors, and this `context` and `text_network`."""
        components = self.vocabulary, self.encoder, self.rows, self.spellings
        return CharacterVectors(*components, context, text_network)

    def find_literal_words(self, counts: Mapping[str, int]) -> list[str]:
        """Return the strings that the model would correct, but that are words of the user's texts.

        Args:
            counts: for each folded token, known ones too, the number of texts that have it.
        """
        return self.resolver.find_literal_words(counts) if self.resolver else []

    def with_literal_words(self, words: Collection[str]) -> CharacterVectors:
        """Return a model that shares this one's data, and never corrects the folded `words`.

        Saving it saves the plain model.
        """
        if not (words and self.resolver):
            return self
        model = copy.copy(self)
        model._cache, model._literal_words = WordCache(self.dim), frozenset(words)
        model.resolver = dataclasses.replace(self.resolver, literal_words=model._literal_words)
        return model

    @property
    def is_pure_encoder(self) -> bool:
        """Whether every vector is the encoder's unmodified output."""
        return isinstance(self.rows, EncoderEmbeddings) and not self.rows.is_patched

    @functools.cached_property
    def _vectors(self) -> Floats:
        return self.rows.to_matrix()

    def __getstate__(self) -> dict[str, Any]:
        """Omit the cached properties, which are many times the model's size."""
        return {name: value for name, value in vars(self).items() if name not in _CACHED_PROPERTIES}

    def to_state(self) -> ModelState:
        """Return the configuration, tensors and files of all components, for saving."""
        encoder = self.encoder
        config = {"alphabet": encoder.alphabet.characters, "architecture": encoder.architecture}
        weights, files = dict(self.rows.to_state()), {ENCODER_FILE: encoder.graph}
        if self.spellings:
            spelling_config, spelling_weights = self.spellings.to_state()
            config, weights = config | spelling_config, weights | spelling_weights
            files[VARIANTS_FILE] = json.dumps(self.spellings.variants, indent=0).encode() + b"\n"
        if self.context:
            weights |= self.context.to_state()
        if self.text_network:
            network_config, network_weights = self.text_network.to_state()
            config, weights = config | network_config, weights | network_weights
            files |= self.text_network.graphs
        return ModelState(config, weights, files=files)

    @classmethod
    def from_state(cls, vocabulary: Vocabulary, files: ModelFiles) -> Self:
        """Load a model from `files`. `vocabulary` may be a prefix of the saved one."""
        config, weights, word_count = files.config, files.weights, len(vocabulary.words)
        graph = (files.directory / ENCODER_FILE).read_bytes()
        alphabet, spellings = Alphabet(config["alphabet"]), None
        encoder = OnnxEncoder(graph, alphabet, config["dim"], config["architecture"], files.threads)
        if "rule_letters" in config:
            variants = json.loads((files.directory / VARIANTS_FILE).read_bytes())
            spellings = SpellingModel.from_state(config, weights, variants, word_count)
        rows = load_embedding_store(weights, encoder, vocabulary.words)
        context = ContextModel.from_state(weights, word_count)
        text_network = TextNetwork.from_state(files, word_count)
        return cls(vocabulary, encoder, rows, spellings, context, text_network)

    @functools.cached_property
    def resolver(self) -> Resolver | None:
        """The component that embeds out-of-vocabulary strings; `None` for the pure encoder."""
        if self.spellings is None:
            return None
        ids, priors = self.key_to_index, self.spellings.frequencies
        frequencies = self.frequencies if priors is None else priors.astype(float)
        is_cased = self.text_tokenizer.keep_case
        return Resolver(
            scorer=OutcomeScorer(self.spellings, self.words, ids, frequencies, is_cased),
            variants={typo: ids[w] for typo, w in self.spellings.variants.items() if w in ids},
            pooling_weights=self._frequency_weights,
            embeddings=self.rows,
            encoder=self.encoder,
            literal_words=self._literal_words,
        )

    def _get_fixed_options(self) -> dict[str, object]:
        """Add the encoder's architecture to the options that further training cannot change."""
        architecture, size = self.encoder.architecture, self.provenance.settings.get("size")
        has_patterns = architecture.get("pattern_channels") != 0
        options = {"bilinear": architecture["bilinear"], "patterns": has_patterns}
        return super()._get_fixed_options() | options | ({"size": size} if size else {})

    def _get_known_vector(self, index: int) -> Floats:
        if self.has_resolver or "_vectors" not in vars(self):
            return self.rows.get_row(index)
        return cast(Floats, self._vectors[index].copy())

    def _embed_known(self, word_ids: Ints) -> Floats:
        return self._vectors[word_ids] if "_vectors" in vars(self) else self.rows.get_rows(word_ids)

    def _embed_unknown(self, words: list[str]) -> Floats:
        if (resolver := self.resolver) is None:
            return self._cache.fetch(words, self.encoder.encode)
        return self._cache.fetch(words, lambda misses: resolver.resolve_strings(misses).vectors)

    @functools.cached_property
    def reader(self) -> TextResolver:
        """The component that resolves the tokens of whole texts in context."""
        return TextResolver(self.rows, self._frequency_weights, self.resolver, self.context)

    def strings(self, words: list[str]) -> ResolvedStrings:
        """Return the vector and the possible corrections of each of a text's distinct `words`."""
        word_ids = self._get_word_ids(words)
        if self.resolver:
            return self.reader.resolve_strings(words, word_ids)
        pooling_weights = self._frequency_weights[word_ids]
        return ResolvedStrings.from_vectors(word_ids, self.embed(words), pooling_weights)

    @functools.cached_property
    def _text_embedders(self) -> dict[Pooling, TextEmbedder]:
        words = [] if isinstance(self.rows, EncoderEmbeddings) else self.words
        create = functools.partial(TextEmbedder, self.reader, words, self.dim)
        mean = create(None)
        return {"mean": mean, "auto": create(self.text_network) if self.text_network else mean}

    def _get_correction_model(self) -> CorrectionModel:
        from spellvec.models.character.text_correction import CorrectionModel

        if self.resolver is None:
            return super()._get_correction_model()
        return CorrectionModel(
            functools.partial(self._text_embedders["mean"].fetch_hypotheses, self.strings),
            self.resolver,
            self.context,
            self.text_tokenizer,
        )

    def _embed_texts(self, texts: list[str], pooling: Pooling) -> Floats:
        embedder, threads = self._text_embedders[pooling], self.encoder.threads
        if (words := self._tokenize_single_text(texts)) is not None:
            return embedder.embed_words(self.strings, words, threads)
        return embedder.embed(self.strings, *self.number_words(texts), threads)

    def _resolve_unknown(self, words: list[str]) -> list[Neighbors]:
        """Return each word's (correction, probability) pairs; none unless a typo is probable."""
        if self.resolver is None or not words:
            return super()._resolve_unknown(words)
        batch, results = self.resolver.resolve_strings(words), []
        exact = self.resolver.compute_exact_probabilities(batch).tolist()
        rows = zip(words, batch.probabilities.tolist(), exact, batch.word_ids.tolist(), strict=True)
        for word, probabilities, discounted, ids in rows:
            is_compound = probabilities[COMPOUND] > 0.5
            if is_compound and len(parts := split_at_separators(word, self.key_to_index)) == 1:
                results += self.resolve(parts, TOP_CANDIDATE_COUNT)  # `hello!`
                continue
            is_typo = sum(probabilities[:TOP_CANDIDATE_COUNT]) > 0.5
            top = sorted(zip(discounted, ids, strict=True), reverse=True) if is_typo else []
            results.append([(self.words[i], p) for p, i in top if p >= _MIN_CORRECTION_PROBABILITY])
        return results


def require_character_model(model: WordVectors, consumer: str) -> CharacterVectors:
    """Return `model` if it is a character model; else raise an error that names `consumer`."""
    if not isinstance(model, CharacterVectors):
        raise SpellvecError(
            f"{consumer} needs a character model, such as en, but got a {model.kind} model. "
            "Convert it with spellvec distill."
        )
    return model
