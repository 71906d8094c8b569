"""Compute language model metrics that no spellvec command prints. Prints JSON lines.

python benchmarks/language.py bleu --model DIR --text test.en --reference test.de
python benchmarks/language.py bigram --train train.txt --text test.txt
python benchmarks/language.py wic --model DIR --train train.tsv --text dev.tsv
"""

from pathlib import Path

import numpy as np
from measure import print_row, run_benchmarks

import spellvec
from spellvec.core.arrays import normalize_rows
from spellvec.core.settings.base_settings import ReaderOptions
from spellvec.io.streams import read_lines
from spellvec.methods.nplm.kneser_ney import KneserNey
from spellvec.tabular.reader import read_table


def benchmark_bleu(args):
    """Print the corpus BLEU of a CoVe model's translations."""
    import sacrebleu

    translations = spellvec.load(args.model).translate(read_lines(Path(args.text)))
    references = list(read_lines(Path(args.reference)))
    print_row("BLEU", score=sacrebleu.corpus_bleu(translations, [references]).score)


def benchmark_bigram(args):
    """Print a Kneser-Ney bigram model's perplexity per whitespace token and line end, as GPT's."""
    token_ids = {"\n": 0}

    def encode_file(path):
        lines = filter(str.strip, read_lines(Path(path)))
        tokens = (token for line in lines for token in [*line.split(), "\n"])
        return np.array([token_ids.setdefault(token, len(token_ids)) for token in tokens])

    train, test = encode_file(args.train), encode_file(args.text)
    probabilities = KneserNey.fit(train, len(token_ids), order=2).compute_probabilities(test)
    print_row("bigram", perplexity=float(np.exp(-np.log(probabilities).mean())))


def benchmark_wic(args):
    """Print each layer's Word-in-Context accuracy, with a cosine threshold tuned on --train."""
    model = spellvec.load(args.model)

    def compute_cosines(path):
        """Return the (layers, rows) cosines of the target word's two vectors, and the labels."""
        table = read_table(path, ReaderOptions())
        rows = [dict(zip(table.columns, cells, strict=True)) for _, cells in table.rows]
        sides = []
        for side in "12":
            states = model.embed_tokens([row[f"sentence{side}"].split() for row in rows], "all")
            indices = (int(row[f"index{side}"]) for row in rows)
            vectors = [layers[:, index] for layers, index in zip(states, indices, strict=True)]
            sides.append(normalize_rows(np.array(vectors)))
        return (sides[0] * sides[1]).sum(2).T, np.array([row["label"] == "T" for row in rows])

    (train, train_labels), (test, test_labels) = map(compute_cosines, (args.train, args.text))
    for layer in range(model.layers):
        threshold = max(
            np.quantile(train[layer], np.linspace(0, 1, 101)),
            key=lambda t: np.mean((train[layer] > t) == train_labels),
        )
        accuracy = float(np.mean((test[layer] > threshold) == test_labels))
        print_row(f"WiC, layer {layer}", accuracy=accuracy)


if __name__ == "__main__":
    run_benchmarks(
        __doc__,
        {"bleu": benchmark_bleu, "bigram": benchmark_bigram, "wic": benchmark_wic},
        model="model directory or hub id",
        train="training data",
        text="test data",
        reference="reference translation of --text",
    )
