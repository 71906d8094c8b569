"""Reader for the model directories of transformers and sentence-transformers."""

from typing import cast

from spellvec.core import registry
from spellvec.errors import SpellvecError
from spellvec.formats import sentence_modules
from spellvec.formats.load_request import LoadRequest
from spellvec.formats.sentence_modules import read_modules, read_optional_json
from spellvec.models.provenance import Provenance
from spellvec.models.word_vectors import WordVectors


def read(request: LoadRequest) -> WordVectors:
    """Read a `Transformer` or a `SentenceTransformer`. This is the fallback for directories."""
    directory = request.path
    modules, config = read_modules(directory), read_optional_json(directory / "config.json")
    if not (modules or (directory / "config.json").is_file()):
        raise SpellvecError(
            f"{directory} is not a model directory: it has no config.json. Give one, or "
            "a vector file."
        )
    if not modules and "model_type" not in config:
        raise SpellvecError(
            f"{directory} is another tool's model. Give a spellvec, model2vec or transformers "
            "directory, or a vector file."
        )
    # A pipeline of one transformer, such as a cross-encoder, has no later modules to apply.
    is_plain = [module.name for module in modules] in ([], ["Transformer"])
    if modules and is_plain:
        config_path = directory / modules[0].path / "sentence_bert_config.json"
        if read_optional_json(config_path).get("module_output_name") == "sentence_embedding":
            step = "pooling inside the Transformer module"
            raise sentence_modules.make_unsupported_error(directory, step)
    model_class = registry.get_model_class("transformer" if is_plain else "sentence-transformer")
    model = model_class.from_directory(directory, request.device)
    model.provenance = Provenance(method=model.network.config.model_type)
    model.words = model.words[: request.limit]
    return cast(WordVectors, model)
