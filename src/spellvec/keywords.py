"""The keywords of the public functions. `make keywords` generates this file."""

from collections.abc import Mapping
from typing import Any, Literal, TypedDict

from numpy.typing import ArrayLike

from spellvec.models.word_vectors import WordVectors
from spellvec.tabular.frames import Frame
from spellvec.text.corpus_sources import PathName


class ReaderKeywords(TypedDict, total=False):
    """Options for reading texts from a file."""

    column: str | None
    """The column of a table that contains the text."""
    sheet: str | None
    """The sheet of a workbook, by name or number. Default: the only one with a table."""
    lines: bool
    """Read one text per line, with no header. Default: False."""
    encoding: str
    """The encoding of the files. A table may also be UTF-8 or Windows-1252 without it. Default:
    'utf-8'.
    """
    skip_invalid: bool
    """Skip a few bytes that do not decode. Default: False."""


class ReadingOptions(TypedDict, total=False):
    """Options for reading a corpus."""

    column: str | None
    """The column of a table that contains the text."""
    sheet: str | None
    """The sheet of a workbook, by name or number. Default: the only one with a table."""
    lines: bool
    """Read one text per line, with no header. Default: False."""
    encoding: str
    """The encoding of the files. A table may also be UTF-8 or Windows-1252 without it. Default:
    'utf-8'.
    """
    skip_invalid: bool
    """Skip a few bytes that do not decode. Default: False."""
    paragraphs: bool
    """Join wrapped lines and hyphenated words up to a blank line. Default: False."""


class MachineOptions(TypedDict, total=False):
    """Options for how a training run executes."""

    threads: int | None
    """Maximum CPU threads. Default: all cores."""
    device: Literal["auto", "cpu", "cuda"]
    """auto selects a GPU for language models and fine-tuned networks only. Default: 'auto'."""
    resume: bool
    """Resume from the checkpoint, or start afresh if there is none. Default: False."""
    checkpoint_seconds: float
    """The interval between checkpoints, in seconds. Default: 300.0."""
    overwrite: bool
    """Replace an existing model or checkpoint. Default: False."""
    quiet: bool
    """Print no progress. Default: False."""


class CorpusOptions(ReadingOptions, total=False):
    """Options for tokenizing a corpus."""

    keep_case: bool
    """Do not lowercase the text. Default: False."""
    split: Literal["words", "punctuation", "spaces"]
    """Tokenize into Unicode words; words and punctuation marks; or on whitespace only. Default:
    'words'.
    """
    language: str | None
    """Language code; tr and az lowercase I to dotless i."""


class TrainOptions(CorpusOptions, MachineOptions, total=False):
    """Options of `train`. An option that lists methods applies only to those."""

    seed: int
    """The random seed. Default: 0."""
    dim: int | None
    """bicharaconv, word2vec, fasttext, glove: The vector dimension. Default: 300.

    nplm, cove, elmo, gpt, bert: The hidden size. Default: by `size`.
    """
    size: Literal["small", "base", "paper", "paper-pooled"] | None
    """bicharaconv: The encoder architecture. Default: small on a CPU, base on a GPU.

    nplm, cove, elmo, gpt, bert: small trains on two cores in minutes. Default: 'small'.
    """
    bilinear: bool
    """bicharaconv: Use bilinear blocks instead of plain convolutions. Default: True."""
    patterns: bool
    """bicharaconv: Add embeddings of hashed character patterns to small and base. Default: True."""
    keep_table: Literal["quantised", "all", "none"] | None
    """bicharaconv: Store vocabulary embeddings: quantized, exact (all), or none (encoder only).
    Default: quantised; none for end-to-end.
    """
    spellings: PathName | None
    """bicharaconv: A file of misspellings, each with its correction, to train on."""
    typo_rate: float | None
    """bicharaconv: The fraction of the encoder's samples to misspell. Default: 0.5; 0.05 for
    end-to-end; 0 with the paper's schedule.

    elmo: The fraction of input words to misspell. Default: 0.05.
    """
    contrast: float
    """bicharaconv: The weight of the contrastive loss, which helps with typos. Default: 0.1."""
    count_power: float
    """bicharaconv: Sample words by their count to this power. Default: 0.6."""
    steps: int | None
    """bicharaconv: Encoder training steps. Default: by vocabulary.

    nplm, cove, elmo, gpt, bert: Train for this many batches instead of `epochs`.
    """
    batch_size: int | None
    """bicharaconv: Encoder batch size. Default: by vocabulary.

    nplm, cove, elmo, gpt, bert: Words per batch. Default: by device and data.
    """
    learning_rate: float | None
    """bicharaconv: The encoder's peak learning rate.

    word2vec, fasttext: The peak learning rate. Default: by method and epochs.

    glove: AdaGrad's learning rate. Default: 0.15.

    nplm, cove, elmo, gpt, bert: Peak learning rate. Default: by `size`.
    """
    window: int
    """bicharaconv, word2vec, fasttext: Context words on each side. Default: 5.

    glove: Context words on each side. Default: 10.

    nplm: The number of preceding context words. Default: 4.
    """
    min_count: int
    """bicharaconv: Drop words that occur fewer times than this. Default: 5.

    word2vec, fasttext, glove: Drop words that occur fewer times than this. Default: 3.

    nplm: Replace words that occur fewer times with <unk>. Default: 4.
    """
    phrases: bool
    """bicharaconv, word2vec, fasttext, glove: Detect collocations, such as new york, and give
    them vectors. Default: False.
    """
    phrase_list: PathName | None
    """bicharaconv, word2vec, fasttext, glove: A file of phrases that get vectors, one per line."""
    init: PathName | WordVectors | None
    """bicharaconv, word2vec, fasttext, glove: A model to continue training; its vocabulary is
    extended.

    elmo: A character model, such as en, to initialize the encoder from.
    """
    recipe: Literal["two-stage", "end-to-end"]
    """bicharaconv: Train word vectors and fit the encoder to them, or train as in the paper.
    Default: 'two-stage'.
    """
    schedule: Literal["fast", "paper"] | None
    """bicharaconv: For end-to-end: large batches and Muon, or the paper's Adam and
    hyperparameters. Default: paper at the paper's sizes.
    """
    refine: bool | None
    """bicharaconv: For end-to-end: center the vectors, and scale down their first and last
    principal components. Default: with the fast schedule.

    word2vec, fasttext, glove: Center the vectors, and scale down their first and last
    principal components. Default: True.
    """
    variants: bool
    """bicharaconv: Merge frequent misspellings into their corrections. Default: True."""
    objective: Literal["skip-gram", "triplet"]
    """bicharaconv: The loss of stage one. Default: 'skip-gram'."""
    epochs: int | None
    """bicharaconv: Passes over the corpus. Default: by corpus size; 200 as in the paper.

    word2vec, fasttext, nplm, cove, elmo, gpt, bert: Passes over the corpus. Default: by
    corpus size.

    glove: Passes over the co-occurrences. Default: 15.
    """
    sample: float | None
    """bicharaconv, word2vec, fasttext, glove: Subsample words more frequent than this; 0 keeps
    all. Default: by corpus size.
    """
    negative: int
    """bicharaconv: Skip-gram's negative samples per positive. Default: 7.

    word2vec, fasttext: Negative samples per positive. Default: 5.
    """
    margin: float
    """bicharaconv: The margin of the triplet loss, beta. Default: 0.4."""
    gamma: float | None
    """bicharaconv: The weight of the orthogonalization loss. Default: 0.1; 10 in stage one."""
    keep_state: bool
    """word2vec, fasttext, glove: Also save the unrefined embeddings and context embeddings.
    Default: False.
    """
    cbow: bool
    """word2vec, fasttext: Use CBOW, which predicts a word from its context, not skip-gram.
    Default: False.
    """
    loss: Literal["negative-sampling", "nce", "softmax"]
    """word2vec, fasttext: The full softmax is exact, and slow on a large vocabulary. Default:
    'negative-sampling'.
    """
    noise_power: float
    """word2vec, fasttext: Sample negatives by their count to this power. Default: 0.75."""
    min_n: int
    """fasttext: The minimum character n-gram length. Default: 3."""
    max_n: int
    """fasttext: The maximum character n-gram length. Default: 6."""
    buckets: int
    """fasttext: Hash buckets for the n-grams. Default: 2000000."""
    x_max: float
    """glove: Co-occurrences from this count up get full weight. Default: 10.0."""
    alpha: float
    """glove: The exponent of the weighting function. Default: 0.75."""
    dropout: float | None
    """nplm, cove, elmo, gpt, bert: The dropout probability. Default: by method."""
    valid: PathName | None
    """nplm, elmo, gpt, bert: Validation text. Default: a held-out part of the corpus."""
    direct: bool
    """nplm: Add direct connections from the word vectors to the output. Default: True."""
    vectors: PathName | WordVectors
    """cove: The static model whose vectors are the encoder's input. Default: 'en'."""


class DistillOptions(ReadingOptions, MachineOptions, total=False):
    """Options of `distill`."""

    seed: int
    """The random seed. Default: 0."""
    dim: int | None
    """The vector dimension. Default: a single teacher's, or 300."""
    size: Literal["small", "base"] | None
    """The encoder architecture. Default: small on a CPU, base on a GPU."""
    bilinear: bool
    """Use bilinear blocks instead of plain convolutions. Default: True."""
    patterns: bool
    """Add embeddings of hashed character patterns to small and base. Default: True."""
    keep_table: Literal["quantised", "all", "none"]
    """Store vocabulary embeddings: quantized, exact (all), or none (encoder only). Default:
    'quantised'.
    """
    spellings: PathName | None
    """A file of misspellings, each with its correction, to train on."""
    typo_rate: float
    """The fraction of the encoder's samples to misspell. Default: 0.5."""
    contrast: float
    """The weight of the contrastive loss, which helps with typos. Default: 0.1."""
    count_power: float
    """Sample words by their count to this power. Default: 0.6."""
    steps: int | None
    """Encoder training steps. Default: by vocabulary."""
    batch_size: int | None
    """Encoder batch size. Default: by vocabulary."""
    learning_rate: float | None
    """The encoder's peak learning rate."""


class FinetuneOptions(MachineOptions, total=False):
    """Options of `finetune`."""

    seed: int
    """The random seed. Default: 0."""
    text: str | None
    """The text column. Default: text, sentence, sentence1…."""
    pair: str | None
    """The second text column. Default: sentence2, hypothesis…."""
    label: str | None
    """The label column. Default: label, tags…."""
    sheet: str | None
    """The sheet of a workbook, by name or number. Default: the only one with a table."""
    encoding: str
    """The encoding of the files. A table may also be UTF-8 or Windows-1252 without it. Default:
    'utf-8'.
    """
    skip_invalid: bool
    """Skip a few bytes that do not decode. Default: False."""
    task: Literal["classes", "multilabel", "scores", "tags"] | None
    """Multiclass, multilabel, regression or token tagging. Default: by the labels."""
    decimal: Literal["point", "comma"] | None
    """The decimal separator of scores and weights. Default: detected."""
    valid: PathName | Frame | None
    """Validation rows. Default: held-out training rows."""
    rows: int | None
    """Train on a random sample of this many rows."""
    head: Literal["ngrams", "lstm", "linear", "whole"] | None
    """A linear model on the text vector and n-grams; a BiLSTM; a linear probe; or all layers of
    a transformer. Default: ngrams to classify single texts with a static model; whole if
    supported; otherwise lstm.
    """
    epochs: int | None
    """Training epochs. Default: by model and rows."""
    cost: float | None
    """For ngrams, the SVM's C: lower it for noisy labels. Default: by row count."""
    class_weight: str | Mapping[Any, float] | None
    """For ngrams: balanced, or weights such as spam=5,ham=0.5. Default: 1 each."""
    sample_weight: str | ArrayLike | None
    """For ngrams, the column of row weights."""
    batch_size: int | None
    """A network's batch size. Default: by model."""
    learning_rate: float | None
    """A network's peak learning rate. Default: by model."""
    layer: int | None
    """The one layer that `head` reads. Default: ELMo's mix."""
    language_weight: float
    """The weight of GPT's auxiliary language-model loss. Default: 0.5."""


class SenseOptions(ReadingOptions, total=False):
    """Options of `senses`."""

    seed: int
    """The random seed. Default: 0."""
    sample: int
    """Maximum occurrences to sample and embed. Default: 300."""
    count: int | None
    """The number of senses. Default: inferred."""
    layer: int | None
    """The layer. Default: the upper third."""
    keep_case: bool
    """Match the word case-sensitively. Default: False."""


class SamplingOptions(TypedDict, total=False):
    """Options of `generate`."""

    seed: int
    """The random seed. Default: 0."""
    max_tokens: int
    """Maximum new tokens: words, or subwords for GPT. Default: 50."""
    min_tokens: int
    """Minimum new tokens before the text may end. Default: 1."""
    temperature: float
    """The softmax temperature; 0 decodes greedily. Default: 1.0."""
    top_k: int
    """Sample from this many most probable tokens; 0 for all. Default: 50."""
    top_p: float
    """Sample from the top tokens with this total probability. Default: 1.0."""
    repetition_penalty: float
    """Above 1, penalize repeats. Default: 1.0."""
