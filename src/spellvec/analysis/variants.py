"""`variants`: the misspellings that training would find in a corpus."""

from typing import Unpack

from spellvec.core.options import validate_option_names
from spellvec.core.settings.base_settings import CorpusReaderOptions, Tokenization
from spellvec.errors import SpellvecError
from spellvec.formats.loading import ensure_model
from spellvec.keywords import CorpusOptions
from spellvec.methods.bicharaconv.corpus_variants import find_corpus_variants
from spellvec.models.word_vectors import WordVectors
from spellvec.spelling.spelling_pairs import normalize_spelling_pairs, read_spellings
from spellvec.spelling.variant_detection import VARIANT_THRESHOLD, Variant
from spellvec.text.corpus import read_corpus
from spellvec.text.corpus_sources import PathName, Source, read_chunks
from spellvec.text.tokenizer import Tokenizer


def variants(
    corpus: Source,
    model: WordVectors | PathName | None = None,
    *,
    spellings: PathName | None = None,
    **options: Unpack[CorpusOptions],
) -> list[Variant]:
    """Find a corpus's misspellings, with their words, counts and probabilities, by frequency.

    Args:
        corpus: a path, several paths, or an iterable of texts or of token lists.
        model: its vocabulary is assumed to be correct, and its edit model and tokenizer are used.
        spellings: a file of (misspelling, word) pairs to learn from, as for `train`.
        **options: the reading and tokenization options, as for `train`.
    """
    validate_option_names("variants", options, (Tokenization, CorpusReaderOptions))
    reader = CorpusReaderOptions.from_dict(options)
    tokenizer = Tokenizer(**Tokenizer.validate_values(options))
    pairs = read_spellings(spellings, reader.encoding, reader.sheet)
    base = None if model is None else ensure_model(model, device="cpu")
    if base is not None:
        if tokenizer != Tokenizer():
            raise SpellvecError(
                "`model` sets the tokenization; remove `keep_case`, `split` and `language`."
            )
        tokenizer = base.text_tokenizer
    chunks = tokenizer.create_segmenter()(read_chunks(corpus, reader))
    with read_corpus(chunks, tokenizer) as text:
        vocabulary = {*text.words, *(() if base is None else base.words)}
        pairs = normalize_spelling_pairs(spellings, pairs, tokenizer.fold, vocabulary)
        candidates, _ = find_corpus_variants(text, base, pairs)
    return [variant for variant in candidates if variant.probability >= VARIANT_THRESHOLD]
