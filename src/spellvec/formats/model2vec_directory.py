"""Reader for a model2vec directory, and for a static model saved by sentence-transformers."""

import numpy as np
import orjson

from spellvec.errors import SpellvecError
from spellvec.formats import sentence_modules
from spellvec.formats.load_request import LoadRequest
from spellvec.formats.sentence_modules import read_modules, read_optional_json
from spellvec.io.tensor_files import map_arrays
from spellvec.models.model2vec_vectors import TOKENIZER_FILE, Averaging, Model2Vec
from spellvec.models.word_vectors import Vocabulary, WordVectors
from spellvec.text.subword_tokenizer import SubwordTokenizer

_DEFAULT_MAX_TOKENS = 512


def sniff(request: LoadRequest) -> bool:
    """Return whether the first module is a `StaticEmbedding`, or the model type is model2vec."""
    config, modules = read_optional_json(request.path / "config.json"), read_modules(request.path)
    is_static = bool(modules) and modules[0].name == "StaticEmbedding"
    return is_static or config.get("model_type") == "model2vec"


def read(request: LoadRequest) -> WordVectors:
    """Read either library's directory as a `Model2Vec` that gives that library's vectors."""
    directory, modules = request.path, read_modules(request.path)
    module_directory = directory / (modules[0].path if modules else "")
    tensors = map_arrays(module_directory / "model.safetensors")
    tokenizer_config = orjson.loads((module_directory / TOKENIZER_FILE).read_bytes())
    is_model2vec = "embeddings" in tensors
    # model2vec truncates by its own `max_length` instead.
    tokenizer_config |= {"padding": None} | ({"truncation": None} if is_model2vec else {})
    subwords = SubwordTokenizer(orjson.dumps(tokenizer_config))
    if "embeddings.indices" in tensors:
        raise SpellvecError(
            f"{directory} is a sparse model2vec model. Use model2vec for it, or give a dense one."
        )
    for module in modules[1:]:
        if module.name != "Normalize":
            raise sentence_modules.make_unsupported_error(directory, module.name)
    settings = read_optional_json(directory / sentence_modules.MODEL_SETTINGS_FILE)
    if is_model2vec:
        config = read_optional_json(directory / "config.json")
        max_tokens = config.get("max_length", _DEFAULT_MAX_TOKENS)
        median_token_length = int(np.median(list(map(len, subwords.get_tokens()))))
        averaging = Averaging(
            normalize=bool(config.get("normalize")),
            unknown_token_id=_get_unknown_token_id(tokenizer_config["model"]),
            max_tokens=max_tokens,
            max_characters=max_tokens and max_tokens * median_token_length,
        )
    else:
        for name in ("default_prompt_name", "truncate_dim"):
            if settings.get(name):
                raise sentence_modules.make_unsupported_error(directory, name)
        tensors["embeddings"] = tensors.pop("embedding.weight")
        averaging = Averaging(normalize=len(modules) > 1)
    row_count = len(tensors.get("mapping", tensors["embeddings"]))
    if row_count < subwords.vocabulary_size:
        raise ValueError(f"it has {subwords.vocabulary_size:,} tokens and {row_count:,} rows")
    if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
        raise ValueError("a number is NaN or infinite")
    prompts = sentence_modules.get_role_prompts(settings)
    model = Model2Vec(Vocabulary(words=[]), subwords, tensors, averaging, prompts)
    model.words = model.whole_words()[: request.limit]
    return model


def _get_unknown_token_id(tokenizer_model: dict[str, object]) -> int | None:
    """Return the unknown token's ID. Unigram stores the ID, and other tokenizers the token."""
    vocabulary, token_id = tokenizer_model["vocab"], tokenizer_model.get("unk_id")
    if isinstance(vocabulary, dict):
        return vocabulary.get(tokenizer_model.get("unk_token"))
    return token_id if isinstance(token_id, int) else None
