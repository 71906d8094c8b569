"""Peer code that is too long for rows.toml. Each function imports only its own library."""

import glob
import os

# fastText's defaults, with spellvec's default dimension.
SETTINGS = {"vector_size": 300, "window": 5, "negative": 5, "sample": 1e-4, "min_count": 5}
THREAD_COUNT = os.process_cpu_count()
SETTINGS["workers"] = THREAD_COUNT
SEQUENCE_LENGTH = 128
VOCABULARY_SIZE = 4096
SENTENCE_BATCH_SIZE = 32


def flush_files(path):
    """Call fsync on all files that start with `path`, as spellvec does before it returns."""
    for name in glob.glob(glob.escape(path) + "*"):
        with open(name, "rb") as file:
            os.fsync(file.fileno())


def load_keyed_vectors(path):
    from gensim.models import KeyedVectors

    return KeyedVectors.load(path)


def train_gensim_word2vec(corpus, output, sg):
    from gensim.models import Word2Vec

    model = Word2Vec(corpus_file=corpus, sg=sg, **SETTINGS)
    model.wv.save_word2vec_format(output, binary=True)


def train_gensim_phrases(corpus, output):
    from gensim.models import phrases, word2vec

    lines = word2vec.LineSentence(corpus)
    phraser = phrases.Phrases(lines).freeze()
    with open(f"{output}.joined", "w", encoding="utf-8") as file:
        file.writelines(" ".join(phraser[line]) + "\n" for line in lines)
    train_gensim_word2vec(f"{output}.joined", output, sg=1)


def train_gensim_fasttext(corpus, output):
    from gensim.models import fasttext

    model = fasttext.FastText(corpus_file=corpus, sg=1, alpha=0.05, **SETTINGS)
    fasttext.save_facebook_model(model, output)


def train_facebook_fasttext(corpus, output):
    import fasttext

    fasttext.train_unsupervised(corpus, dim=300, thread=THREAD_COUNT, verbose=0).save_model(output)


def train_transformer(corpus, output, kind, steps, batch_words):
    """Train spellvec's small GPT or BERT with AdamW in a plain loop, `batch_words` per step."""
    import tokenizers
    import torch
    import transformers

    if kind == "gpt":
        tokenizer = tokenizers.ByteLevelBPETokenizer()
        shape = {"n_positions": SEQUENCE_LENGTH, "n_embd": 128, "n_layer": 3, "n_head": 4}
        no_dropout = {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0}
        config = transformers.GPT2Config(vocab_size=VOCABULARY_SIZE, **shape, **no_dropout)
        network = transformers.GPT2LMHeadModel(config)
    else:
        tokenizer = tokenizers.BertWordPieceTokenizer()
        shape = {"hidden_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4}
        no_dropout = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
        config = transformers.BertConfig(
            vocab_size=VOCABULARY_SIZE, intermediate_size=512, **shape, **no_dropout
        )
        network = transformers.BertForMaskedLM(config)
    tokenizer.train(corpus, vocab_size=VOCABULARY_SIZE, show_progress=False)
    with open(corpus, encoding="utf-8") as file:
        lines = file.readlines()
    token_ids = [token_id for line in tokenizer.encode_batch(lines) for token_id in line.ids]
    windows = torch.tensor(token_ids).unfold(0, SEQUENCE_LENGTH, SEQUENCE_LENGTH)
    batch_size = round(batch_words * len(windows) / sum(len(line.split()) for line in lines))
    optimizer = torch.optim.AdamW(network.parameters(), fused=True)
    for _ in range(steps):
        inputs = labels = windows[torch.randint(len(windows), (batch_size,))]
        if kind == "bert":
            is_masked = torch.rand(inputs.shape) < 0.15
            inputs = inputs.masked_fill(is_masked, tokenizer.token_to_id("[MASK]"))
            labels = labels.masked_fill(~is_masked, -100)
        network(inputs, labels=labels).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    network.save_pretrained(output)


def load_token_embedder(name):
    """Return a function computing subword vectors in unsorted batches, without word pooling."""
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    network = transformers.AutoModel.from_pretrained(name)

    @torch.inference_mode()
    def embed_sentences(sentences):
        starts = range(0, len(sentences), SENTENCE_BATCH_SIZE)
        batches = (sentences[start : start + SENTENCE_BATCH_SIZE] for start in starts)
        options = {"is_split_into_words": True, "padding": True, "return_tensors": "pt"}
        return [network(**tokenizer(batch, **options)).last_hidden_state for batch in batches]

    return embed_sentences
