"""The tools that texts.py and serving.py compare. Each loader imports only its own library."""

import functools
import logging
import os
import random
import tempfile
from pathlib import Path

MINILM = "Xenova/all-MiniLM-L6-v2"
POTION = "minishlab/potion-base-8M"
THREAD_COUNT = int(os.environ.get("OMP_NUM_THREADS") or os.process_cpu_count())
_MINILM_MAX_TOKENS = 256
_MINILM_BATCH_SIZE = 16
_FIT_OPTIONS = {"epoch": 100, "lr": 1.0, "wordNgrams": 2, "minn": 3, "maxn": 5, "bucket": 200_000}


def load_spellvec(source, **options):
    """Return `embed_texts` of the model at `source`, with `options` bound."""
    import spellvec

    model = spellvec.load(source, threads=THREAD_COUNT)
    return lambda texts: model.embed_texts(texts, **options)


def load_fasttext(path):
    """Return fastText's sentence embedder. It requires tokenized texts, and uses one core."""
    import fasttext
    import numpy as np

    model = fasttext.load_model(str(path))
    return lambda texts: np.array([model.get_sentence_vector(text) for text in texts])


def train_fasttext_classifier(texts, labels):
    """Train supervised fastText on tokenized `texts`; return a (labels, probabilities) predictor.

    The defaults, five epochs on whole words, underfit datasets this small.
    """
    import fasttext

    names = sorted(set(labels))
    lines = [f"__label__{names.index(label)} {x}\n" for x, label in zip(texts, labels, strict=True)]
    random.Random(0).shuffle(lines)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        file.writelines(lines)
        file.flush()
        model = fasttext.train_supervised(file.name, thread=1, verbose=0, **_FIT_OPTIONS)

    def predict(inputs):
        predictions, probabilities = model.predict(inputs)
        best = [names[int(label.removeprefix("__label__"))] for (label,) in predictions]
        return best, [probability for (probability,) in probabilities]

    return predict


def train_fasttext_vectors(texts, dim):
    """Return fastText's `get_word_vector` after one epoch on tokenized `texts`, for timing only."""
    import fasttext

    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        file.write("\n".join(texts))
        file.flush()
        options = {"epoch": 1, "bucket": _FIT_OPTIONS["bucket"], "thread": 1, "verbose": 0}
        return fasttext.train_unsupervised(file.name, dim=dim, **options).get_word_vector


def load_symspell():
    """Return symspellpy's `lookup` of the closest words, in its own English dictionary."""
    import symspellpy

    speller = symspellpy.SymSpell()
    dictionary = Path(symspellpy.__file__).with_name("frequency_dictionary_en_82_765.txt")
    speller.load_dictionary(dictionary, 0, 1)
    return lambda string: speller.lookup(string, symspellpy.Verbosity.CLOSEST)


@functools.cache
def load_potion():
    """Return model2vec's `encode` for potion-base-8M."""
    from model2vec import StaticModel

    return StaticModel.from_pretrained(POTION).encode


def load_wordllama():
    """Load WordLlama from its package. Texts are lowercased, which gives higher scores."""
    import wordllama

    logging.getLogger().setLevel(logging.WARNING)  # importing wordllama lowers the level
    package = Path(wordllama.__file__).parent
    model = wordllama.WordLlama.load(cache_dir=package, disable_download=True)
    return lambda texts: _embed_sorted(model.embed, [text.lower() for text in texts])


def download_minilm(*, int8):
    """Return the paths of MiniLM's ONNX network, optionally in int8, and of its tokenizer."""
    from huggingface_hub import hf_hub_download

    network = "onnx/model_quantized.onnx" if int8 else "onnx/model.onnx"
    return [hf_hub_download(MINILM, name) for name in (network, "tokenizer.json")]


def load_minilm(network_path, tokenizer_path):
    """Load MiniLM in ONNX Runtime, with mean pooling of the last layer and sorted batches."""
    import numpy as np
    import onnxruntime
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_file(tokenizer_path)
    tokenizer.no_padding()
    tokenizer.enable_truncation(_MINILM_MAX_TOKENS)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREAD_COUNT
    session = onnxruntime.InferenceSession(network_path, options)

    def embed_batch(rows):
        lengths = np.array([len(row) for row in rows])
        mask = np.arange(lengths.max()) < lengths[:, None]
        ids = np.zeros(mask.shape, np.int64)
        ids[mask] = np.concatenate(rows)
        inputs = {
            "input_ids": ids,
            "attention_mask": mask.astype(np.int64),
            "token_type_ids": np.zeros_like(ids),
        }
        (states,) = session.run(["last_hidden_state"], inputs)
        return np.einsum("btd,bt->bd", states, (mask / lengths[:, None]).astype(np.float32))

    def embed_rows(rows):
        starts = range(0, len(rows), _MINILM_BATCH_SIZE)
        return np.concatenate([embed_batch(rows[i : i + _MINILM_BATCH_SIZE]) for i in starts])

    return lambda texts: _embed_sorted(
        embed_rows, [t.ids for t in tokenizer.encode_batch_fast(texts)]
    )


def _embed_sorted(embed, items):
    """Embed `items` in order of length, to minimize padding; return rows in the original order."""
    import numpy as np

    order = np.argsort([len(item) for item in items], kind="stable")
    return embed([items[index] for index in order])[order.argsort()]
