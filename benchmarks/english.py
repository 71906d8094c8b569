"""Benchmark the bundled model: in a classifier, adapted, and as a bare encoder. Prints JSON lines.

python benchmarks/english.py classifier --sst2 DIR --models MODEL,MODEL
python benchmarks/english.py adapted encoder
"""

import random
import sys
import time
from pathlib import Path

from measure import print_row, run_benchmarks

import spellvec
from spellvec.models.character.character_vectors import CharacterVectors


def benchmark_classifier(args):
    """Score logistic regression on SST-2, clean and with TOEFL misspellings substituted."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    from spellvec.core.settings.finetune_settings import FinetuneSettings
    from spellvec.evaluation import datasets
    from spellvec.finetuning.examples import read_examples

    def read_split(name):
        _, examples = read_examples(Path(args.sst2, name), FinetuneSettings())
        return [example.texts[0] for example in examples], [example.label for example in examples]

    (train, train_labels), (clean, labels) = read_split("train.tsv"), read_split("dev.tsv")
    rng, typos = random.Random(0), {}
    for typo, word in datasets.load_misspellings("toefl"):
        typos.setdefault(word, []).append(typo)
    noisy = [
        " ".join(rng.choice(typos.get(word, [word])) for word in text.split()) for text in clean
    ]
    teacher_pipeline = None
    for name in args.models.split(","):
        model = spellvec.load(name)
        pipeline = make_pipeline(StandardScaler(), LogisticRegression(max_iter=300))
        pipeline.fit(model.embed_texts(train), train_labels)
        scores = {
            "clean": pipeline.score(model.embed_texts(clean), labels),
            "misspelled": pipeline.score(model.embed_texts(noisy), labels),
        }
        if model.provenance.method != "distill":
            teacher_pipeline = pipeline
        elif teacher_pipeline:
            for kind, texts in (("clean", clean), ("misspelled", noisy)):
                score = teacher_pipeline.score(model.embed_texts(texts), labels)
                scores[f"{kind}_by_the_tables_classifier"] = score
        print_row(f"SST-2, {Path(name).name}", **scores)


def benchmark_adaptation(args):
    """Adapt `en` to the demo's docstrings with --init, and compare it with the original."""
    sys.path.append(str(Path(__file__).parents[1] / "examples"))
    from demo import iter_docstrings

    start = time.perf_counter()
    models = {
        "en": spellvec.load("en"),
        "adapted": spellvec.train(iter_docstrings(), init="en", paragraphs=True),
    }
    print_row("adapting", seconds=time.perf_counter() - start)
    for name, scores in spellvec.evaluate(models, tasks=["similarity", "typos"]).items():
        nearest = {
            word: list(dict(models[name].most_similar(word, topn=6, exclude_variants=True)))
            for word in ("pickle", "thread")
        }
        print_row(
            name,
            similarity=scores["similarity"]["score"],
            typos=scores["typos-toefl"]["score"],
            **nearest,
        )


def benchmark_encoder(args):
    """Score the encoder without the stored embeddings and the resolver, as in the ONNX file."""
    model = spellvec.load("en")
    (scores,) = spellvec.evaluate(CharacterVectors(model.vocabulary, model.encoder)).values()
    print_row("encoder", **{measure: cell["score"] for measure, cell in scores.items()})


if __name__ == "__main__":
    benchmarks = {
        "classifier": benchmark_classifier,
        "adapted": benchmark_adaptation,
        "encoder": benchmark_encoder,
    }
    models_help = "comma-separated; put each distilled model directly after its teacher"
    run_benchmarks(__doc__, benchmarks, sst2="directory of train.tsv, dev.tsv", models=models_help)
