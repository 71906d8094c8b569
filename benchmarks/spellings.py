"""Benchmark the stored embeddings and the resolver of a character model. Prints JSON lines.

python benchmarks/spellings.py neighbours --models QUANTIZED,EXACT
python benchmarks/spellings.py new_words --models TARGETS --spellings FILE
python benchmarks/spellings.py speed growth --models MODEL --spellings FILE --fasttext BIN
python benchmarks/spellings.py correction --models MODEL --corpus FILE
"""

import ast
import dataclasses
import random
import subprocess
import sys
import tempfile
import time
from importlib import resources
from pathlib import Path
from string import ascii_lowercase

import numpy as np
from measure import print_row, run_benchmarks

import spellvec
from spellvec.core.arrays import normalize_rows
from spellvec.io.streams import read_lines
from spellvec.models.table_vectors import TableVectors
from spellvec.spelling.spelling_pairs import read_spellings

HELD_OUT_WORD_COUNT = 2000
STRING_COUNT = 20_000
SINGLE_LOOKUP_COUNT = 1000


def benchmark_neighbors(args):
    """Print the recall of each word's 10 neighbors in the first model, against the second."""
    quantized, exact = map(spellvec.load, args.models.split(","))
    pairs = zip(*(m.most_similar_batch(exact.words) for m in (quantized, exact)), strict=True)
    overlaps = [len(dict(first).keys() & dict(second)) for first, second in pairs]
    print_row("neighbours", kept=float(np.mean(overlaps)) / 10)


def benchmark_new_words(args):
    """Distill a static model without some of its words, and score the vectors of those words."""
    teacher = spellvec.load(args.models)
    long_words = [word for word in teacher.words if len(word) >= 6 and word.isalpha()]
    held_out = random.Random(0).sample(long_words, HELD_OUT_WORD_COUNT)
    kept = np.flatnonzero(~np.isin(teacher.words, held_out))
    words = [teacher.words[index] for index in kept]
    vocabulary = dataclasses.replace(teacher.vocabulary, words=words, counts=teacher.counts[kept])
    reduced_teacher = TableVectors(vocabulary, teacher.vectors[kept])
    model = spellvec.distill(reduced_teacher, spellings=args.spellings, steps=1200, quiet=True)
    targets = normalize_rows(teacher.embed(held_out))

    def compute_mean_cosine(vectors):
        return float((normalize_rows(vectors) * targets).sum(axis=1).mean())

    print_row(
        "new words",
        blend=compute_mean_cosine(model.embed(held_out)),
        encoder=compute_mean_cosine(model.encoder.encode(held_out)),
        taken_as_new=float(np.mean([not words for words in model.resolve(held_out)])),
    )


def benchmark_speed(args):
    """Time lookups. Each figure is the best of three runs, on a model with an empty cache."""
    _time_model(args.models, args)
    if args.fasttext:
        import fasttext

        peer = fasttext.load_model(args.fasttext)
        words = random.Random(0).choices(peer.words[:30_000], k=STRING_COUNT)
        seconds = min(_time_calls(peer.get_word_vector, words) for _ in range(3))
        print_row("fastText", known_us=1e6 * seconds)


def benchmark_correction(args):
    """Print the CPU seconds of `correct_texts`, and of SymSpell's `lookup` of the same tokens.

    Both have built their index, and have not seen the corpus.
    """
    from symspellpy import SymSpell, Verbosity

    model, lines = spellvec.load(args.models), list(read_lines(Path(args.corpus)))
    model.correct_texts(["teh zorblaxing"])
    tokens = [token for line in lines for token in model.text_tokenizer.tokenize(line)]
    symspell = SymSpell()
    dictionary = resources.files("symspellpy") / "frequency_dictionary_en_82_765.txt"
    symspell.load_dictionary(str(dictionary), term_index=0, count_index=1)
    start = time.process_time()
    model.correct_texts(lines)
    middle = time.process_time()
    for token in tokens:
        symspell.lookup(token, Verbosity.TOP)
    seconds, symspell_seconds = middle - start, time.process_time() - middle
    print_row("correction", tokens=len(tokens), seconds=seconds, symspell_seconds=symspell_seconds)


def benchmark_growth(args):
    """Time lookups after padding the vocabulary to a million words with synthetic ones."""
    from spellvec.methods.bicharaconv.product_quantization import quantize_embeddings
    from spellvec.models.character.character_vectors import CharacterVectors

    model, rng = spellvec.load(args.models), random.Random(0)
    padding = (rng.choice(model.words)[:5] + rng.choice(model.words)[-5:] for _ in range(2_000_000))
    words = list(dict.fromkeys([*model.words, *padding]))[:1_000_000]
    counts = np.pad(model.counts, (0, len(words) - len(model)), constant_values=1)
    embeddings = quantize_embeddings(model.vectors[np.arange(len(words)) % len(model)])
    vocabulary = dataclasses.replace(model.vocabulary, words=words, counts=counts)
    with tempfile.TemporaryDirectory() as directory:
        path = str(Path(directory, "model"))
        CharacterVectors(vocabulary, model.encoder, embeddings, model.spellings).save(path)
        _time_model(path, args)


def _time_model(source, args):
    """Time the cold start of the model at `source`, and its lookups of each kind of string."""
    rng, known = random.Random(0), spellvec.load(source).key_to_index
    typos = dict.fromkeys(spelling for spelling, _ in read_spellings(args.spellings))
    letters = (rng.choices(ascii_lowercase, k=rng.randint(5, 12)) for _ in range(STRING_COUNT))
    inputs = {"misspellings": typos, "random letters": dict.fromkeys(map("".join, letters))}
    # This string also needs the encoder. A child's peak memory includes its parent's, so a small
    # intermediate process launches it.
    path = source if source == "en" else str(Path(source).resolve())
    lookup = f"import spellvec; spellvec.load({path!r})['zorblaxing']"
    launcher = f"from measure import measure_process; print(measure_process(['-c', {lookup!r}]))"
    cold = min((_run_python(launcher) for _ in range(3)), key=lambda run: run["seconds"])
    print_row("first vector", words=len(known), seconds=cold["seconds"], peak_mb=cold["peak_mb"])

    def load_warm_model():
        model = spellvec.load(source)
        model.embed(["zorblaxing", model.words[0]])
        return model

    for name, strings in inputs.items():
        strings = [text for text in strings if text not in known][:STRING_COUNT]
        batch = min(_time_calls(load_warm_model().embed, [strings]) for _ in range(3))
        samples = (rng.sample(strings, SINGLE_LOOKUP_COUNT) for _ in range(3))
        seconds = min(_time_calls(load_warm_model().__getitem__, sample) for sample in samples)
        print_row(name, a_second=round(len(strings) / batch), alone_ms=1e3 * seconds)
    words = rng.choices(list(known)[:30_000], k=STRING_COUNT)
    seconds = min(_time_calls(load_warm_model().__getitem__, words) for _ in range(3))
    print_row("known", known_us=1e6 * seconds)


def _time_calls(function, arguments):
    """Call `function` on each of `arguments`, and return the mean seconds per call."""
    start = time.perf_counter()
    for argument in arguments:
        function(argument)
    return (time.perf_counter() - start) / len(arguments)


def _run_python(code):
    """Run `code` in a new interpreter, and return the Python literal that it prints."""
    command = [sys.executable, "-c", code]
    result = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, check=True)
    return ast.literal_eval(result.stdout.decode())


if __name__ == "__main__":
    run_benchmarks(
        __doc__,
        {
            "neighbours": benchmark_neighbors,
            "new_words": benchmark_new_words,
            "speed": benchmark_speed,
            "growth": benchmark_growth,
            "correction": benchmark_correction,
        },
        models="comma-separated models",
        spellings="rows of a misspelling and its word",
        corpus="plain text to correct",
        fasttext="300-dimensional fastText .bin, to time as a baseline",
    )
