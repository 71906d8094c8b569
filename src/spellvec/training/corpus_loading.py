"""Load this process's partition of a training corpus: segmented, encoded, with phrases joined."""

import contextlib
import dataclasses
import warnings
from collections.abc import Iterable, Iterator

from spellvec.core.registry import Method
from spellvec.core.settings.base_settings import TrainingInputOptions
from spellvec.text.collocations import find_collocations, join_phrases
from spellvec.text.corpus import Corpus, read_corpus
from spellvec.text.corpus_sources import Chunk, partition_chunks
from spellvec.text.phrases import parse_phrase_list
from spellvec.text.tokenizer import Tokenizer
from spellvec.training.compiled_pretokens import CompiledPretokenIndexer
from spellvec.training.distributed import ProcessGroup
from spellvec.training.loop import Run


@contextlib.contextmanager
def open_corpus(
    chunks: Iterable[Chunk],
    method: Method,
    tokenizer: Tokenizer,
    inputs: TrainingInputOptions,
    phrase_lines: list[str],
    run: Run,
) -> Iterator[Corpus]:
    """Encode `chunks` into a temporary `Corpus` of token IDs, and join its phrases into words.

    The phrases are those of `phrase_lines` (the user's list), those of `run.base_model`, and, with
    `inputs.phrases`, the detected collocations.
    """
    segmenter, min_count = tokenizer.create_segmenter(), inputs.min_count
    chunks, world = segmenter(chunks), ProcessGroup() if method.needs_whole_corpus else run.world
    base_phrases = run.base_model.words if run.base_model and tokenizer.joins_phrases else []
    with read_corpus(
        partition_chunks(chunks, world.rank, world.size) if world.size > 1 else chunks,
        tokenizer,
        min_count,
        run.progress.show_bar("reading"),
        CompiledPretokenIndexer,
        merge_rare=method.merges_rare_words,
        mark_boundaries=bool(inputs.phrases or phrase_lines or base_phrases),
        all_gather=world.all_gather,
    ) as corpus:
        if segmenter.is_active:
            tokenizer = dataclasses.replace(tokenizer, segments=True)
        user_phrases, tokenizer = parse_phrase_list(phrase_lines, tokenizer)
        corpus = dataclasses.replace(corpus, tokenizer=tokenizer)
        detected = find_collocations(corpus, min_count, world.all_gather) if inputs.phrases else []
        if not (phrases := [*user_phrases, *base_phrases, *detected]):
            yield corpus
            return
        with join_phrases(corpus, phrases, min_count, world.all_gather) as joined:
            run.progress.log_message(f"phrases: {len(joined.words) - len(corpus.words):,}")
            if missing := sorted(set(user_phrases) - {"", *joined.words}):
                warnings.warn(
                    f"{len(missing):,} phrases of `phrase_list`, such as {missing[0]!r}, get no "
                    f"vector: they occur fewer than `min_count={min_count}` times.",
                    stacklevel=2,
                )
            yield joined
