"""Generate the input files of rows.toml from one corpus: inputs.py CORPUS SIZE DIRECTORY."""

import csv
import json
import random
import re
import sys
import warnings
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import gensim
import numpy as np

import spellvec
from spellvec.evaluation import datasets
from spellvec.io.streams import read_lines
from spellvec.spelling.default_edits import build_default_edit_model
from spellvec.spelling.typo_generator import TypoGenerator
from spellvec.text.tokenizer import Tokenizer


class InputSize(NamedTuple):
    corpus_word_count: int
    vocabulary_size: int
    buckets: int
    lookup_count: int
    query_count: int
    pair_count: int
    sentence_count: int


SIZES = {
    "small": InputSize(100_000, 5_000, 100_000, 1_000, 10, 300, 20),
    "large": InputSize(2_000_000, 100_000, 2_000_000, 100_000, 500, 30_000, 300),
}
MAX_SENTENCE_WORDS = 100


def write_inputs(corpus, size_name, directory):
    """Write the files for `size_name`; return their paths, keyed by their names in rows.toml."""
    paths = {}

    def register_path(key, suffix=""):
        paths[key] = str(directory / (key + suffix))
        return paths[key]

    def write_lines(key, lines):
        Path(register_path(key, ".txt")).write_text("".join(f"{line}\n" for line in lines), "utf-8")

    size, lines, words = SIZES.get(size_name), [], []
    for line in read_lines(corpus):
        if size and len(words) >= size.corpus_word_count:
            break
        if line_tokens := Tokenizer().tokenize(line):
            lines.append((line, " ".join(line_tokens)))
            words += line_tokens
    texts, tokens = zip(*lines, strict=True)
    write_lines("text", texts)
    write_lines("tokens", tokens)
    if not size:
        return paths

    rng = random.Random(0)
    vocabulary = [word for word, _ in Counter(words).most_common(size.vocabulary_size)]
    seen = set(vocabulary)
    generator = TypoGenerator(build_default_edit_model(vocabulary), vocabulary)
    write_lines("one_word", ["recieve"])
    known = seen & set(spellvec.load("en").words)  # other benchmarks cover unknown words
    write_lines("known", [word for word in words if word in known][: size.lookup_count])
    typos = dict.fromkeys(generator.misspell_words(vocabulary * 3, np.random.default_rng(0)))
    write_lines("unseen", [word for word in typos if word not in seen][: size.lookup_count])
    write_lines("queries", rng.sample(vocabulary, size.query_count))
    rated = ((*rng.sample(vocabulary, 2), rng.random()) for _ in range(size.pair_count))
    write_lines("pairs", (f"{first}\t{second}\t{score:.2f}" for first, second, score in rated))
    paths["analogies"] = str(datasets.fetch_file("google-analogies.txt"))

    sentences = [sentence for text in texts for sentence in re.split(r"(?<=\.) ", text)]
    sentences = [s for s in sentences if 0 < len(s.split()) <= MAX_SENTENCE_WORDS]
    write_lines("sentences", sentences[: size.sentence_count])
    write_lines("source", sentences)
    write_lines("target", (" ".join(reversed(sentence.split())) for sentence in sentences))
    paths["parallel"] = [paths["source"], paths["target"]]
    labeled = [(sentence, " was " in sentence) for sentence in sentences]
    with open(register_path("labeled", ".csv"), "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *labeled])
    write_lines("labeled_for_fasttext", (f"__label__{label} {text}" for text, label in labeled))

    # Five decimals, as in the published GloVe and fastText files.
    keyed_vectors = gensim.models.KeyedVectors(300)
    keyed_vectors.add_vectors(vocabulary, spellvec.load("en").embed(vocabulary).round(5))
    keyed_vectors.save(register_path("gensim_vectors"))
    keyed_vectors.save_word2vec_format(register_path("vectors_binary"), binary=True)
    model = spellvec.load(paths["vectors_binary"])
    for key, format_name in (("text", "word2vec-text"), ("glove", "glove"), ("int8", "int8")):
        model.save(register_path(f"vectors_{key}"), format_name, overwrite=True)
    model.save(register_path("vectors"), overwrite=True)
    model = spellvec.train(paths["text"], "fasttext", epochs=1, buckets=size.buckets, quiet=True)
    model.save(register_path("fasttext_bin"), "fasttext-bin", overwrite=True)
    return paths


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    corpus, size, directory = Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3])
    directory.mkdir(parents=True, exist_ok=True)
    paths = write_inputs(corpus, size, directory)
    (directory / "inputs.json").write_text(json.dumps(paths), "utf-8")
