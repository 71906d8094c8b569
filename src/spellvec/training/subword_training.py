"""Train a subword vocabulary with the tokenizers library."""

import numpy as np
import tokenizers
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers

from spellvec.errors import MissingExtraError
from spellvec.text.subword_tokenizer import replace_surrogates
from spellvec.training.loop import Run

try:
    from tokenizers import trainers
except ImportError:
    raise MissingExtraError(
        f"Learning a subword vocabulary requires tokenizers<1; tokenizers {tokenizers.__version__} "
        'has no trainers. In a clone of spellvec, run: pip install ".[train]"'
    ) from None

END_OF_TEXT_TOKEN = "<|endoftext|>"
_BERT_SPECIAL_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]


def train_bpe_tokenizer(texts: list[str], size: int, run: Run) -> Tokenizer:
    """Train GPT-2's lossless byte-level BPE with up to `size` tokens. END_OF_TEXT_TOKEN is ID 0."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet, special = pre_tokenizers.ByteLevel.alphabet(), [END_OF_TEXT_TOKEN]
    trainer = trainers.BpeTrainer(
        vocab_size=size, special_tokens=special, initial_alphabet=alphabet, show_progress=False
    )
    return _train_tokenizer(tokenizer, trainer, texts, run)


def create_wordpiece_normalizer() -> normalizers.Normalizer:
    """Return a normalizer that applies NFC and lowercases, and keeps accents (où is not ou)."""
    bert_normalizer = normalizers.BertNormalizer(strip_accents=False)
    return normalizers.Sequence([normalizers.NFC(), bert_normalizer])


def train_wordpiece_vocabulary(texts: list[str], size: int, run: Run) -> dict[str, int]:
    """Train BERT's WordPiece under `create_wordpiece_normalizer`; return the ID of each token."""
    tokenizer = Tokenizer(models.WordPiece())
    tokenizer.normalizer = create_wordpiece_normalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    normalize, split = tokenizer.normalizer.normalize_str, tokenizer.pre_tokenizer.pre_tokenize_str
    alphabet = {character for text in texts for character in normalize(replace_surrogates(text))}
    # The trainer would number the continuation tokens in an order that varies between runs.
    continuations = [f"##{c}" for c in sorted(alphabet) if len(split(normalize(f"0{c}0"))) == 1]
    trainer = trainers.WordPieceTrainer(
        vocab_size=size, special_tokens=_BERT_SPECIAL_TOKENS + continuations, show_progress=False
    )
    return dict(_train_tokenizer(tokenizer, trainer, texts, run).get_vocab())


def _train_tokenizer(
    tokenizer: Tokenizer, trainer: trainers.Trainer, texts: list[str], run: Run
) -> Tokenizer:
    """Train `tokenizer` in the main process, checkpoint it, and return a copy in every process."""

    def train_and_serialize() -> np.typing.NDArray[np.uint8]:
        if run.world.is_main:
            tokenizer.train_from_iterator(map(replace_surrogates, texts), trainer)
        return np.frombuffer(run.world.broadcast(tokenizer.to_str().encode()), np.uint8)

    serialized = run.compute_checkpointed("subwords", train_and_serialize)
    return Tokenizer.from_str(serialized.tobytes().decode())
