"""Load and save transformers checkpoints, without unpickling or running a checkpoint's code."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import torch
import transformers

from spellvec.errors import SpellvecError
from spellvec.io.tensor_files import can_memory_map
from spellvec.models.model_state import ModelState
from spellvec.models.provenance import Provenance
from spellvec.networks.devices import resolve_device
from spellvec.networks.torch_runtime import get_network_device, get_network_weights

PretrainingObjective = Literal["causal", "masked", "masked+next"] | None
_SAFE_OPTIONS = {"trust_remote_code": False, "local_files_only": True}
_METADATA_KEYS = {
    *("_name_or_path", "format", "format_version", "kind", "dim", "tokenizer", "task"),
    *(field.name for field in dataclasses.fields(Provenance)),
}
"""The keys of config.json that do not describe the network."""
_LOADERS: dict[str, tuple[str, PretrainingObjective]] = {
    "LMHeadModel": ("AutoModelForCausalLM", "causal"),
    "ForCausalLM": ("AutoModelForCausalLM", "causal"),
    "BertForPreTraining": ("AutoModelForPreTraining", "masked+next"),
    "ForMaskedLM": ("AutoModelForMaskedLM", "masked"),
    "ForSequenceClassification": ("AutoModelForSequenceClassification", None),
    "ForTokenClassification": ("AutoModelForTokenClassification", None),
    "": ("AutoModel", None),
}
"""The loader class and the objective, by the suffix of the class name in `architectures`."""


def open_checkpoint(directory: Path, device: str = "auto") -> tuple[Any, Any, PretrainingObjective]:
    """Load the network in `directory` onto `device`; return it, its tokenizer and its objective.

    Raises:
        SpellvecError: The checkpoint is unsafe, or its architecture is unsupported.
        ValueError: Its files are incomplete or inconsistent.
    """
    if not any(directory.glob("*.safetensors")):
        raise SpellvecError(
            f"{directory} has no weights in safetensors, and loading a pickle can run arbitrary "
            "code. Save the model again with a recent transformers."
        )
    with silence_transformers():
        try:
            config = transformers.AutoConfig.from_pretrained(directory, **_SAFE_OPTIONS)
        except ValueError:
            raise SpellvecError(
                f"{directory} has a model type that the installed transformers lacks, or needs "
                "custom code, which spellvec never runs. Upgrade transformers, or change models."
            ) from None
        if config.is_encoder_decoder or not hasattr(config, "max_position_embeddings"):
            raise SpellvecError(
                f"{directory} is a {config.model_type} model. Give one like BERT or GPT."
            )
        class_name = (config.architectures or [""])[0]
        loader, objective = next(_LOADERS[end] for end in _LOADERS if class_name.endswith(end))
        network, loading_info = getattr(transformers, loader).from_pretrained(
            directory,
            dtype=torch.float32,
            use_safetensors=True,
            output_loading_info=True,
            ignore_mismatched_sizes=True,
            **_SAFE_OPTIONS,
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained(directory, **_SAFE_OPTIONS)
    if mismatched := sorted(name for name, *_ in loading_info["mismatched_keys"]):
        raise ValueError(f"its weights {mismatched[0]} are not of the size in config.json")
    missing = sorted(name for name in loading_info["missing_keys"] if "pooler" not in name)
    base_prefix = "" if network is network.base_model else network.base_model_prefix
    if required := [name for name in missing if name.startswith(base_prefix)]:
        raise ValueError(f"it lacks the weights {required[0]}")
    if missing:  # a sentence encoder's config can still name a head that it has dropped
        network, objective = network.base_model, None
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise ValueError("it lacks its tokenizer's files")
    if not can_memory_map():
        for tensor in (*network.parameters(), *network.buffers()):
            tensor.data = tensor.data.clone()
    return network.to(resolve_device(device)).eval(), tokenizer, objective


def to_pickled_state(network: Any) -> tuple[Any, ...]:
    """Return a picklable form of `network`, in which transformers installs unpicklable hooks."""
    weights = {name: tensor.cpu() for name, tensor in network.state_dict().items()}
    return type(network), network.config, weights, get_network_device(network).type


def from_pickled_state(cls: Any, config: Any, weights: dict[str, Any], device: str) -> Any:
    """Rebuild a network from the result of `to_pickled_state`."""
    with silence_transformers():
        network = cls.from_pretrained(None, config=config, state_dict=weights, dtype=torch.float32)
    return network.to(resolve_device("cpu" if device == "cpu" else "auto")).eval()


def build_checkpoint_state(network: Any, tokenizer: Any, extra: dict[str, Any]) -> ModelState:
    """Return a state that both spellvec and transformers can load, with `extra` in config.json."""

    def write_files(directory: Path) -> None:
        with silence_transformers():
            network.save_pretrained(directory)
            tokenizer.save_pretrained(directory)

    # transformers keeps every key that it read from config.json. DistilBERT has its own `dim`.
    stale_keys = _METADATA_KEYS - set(network.config.attribute_map.values())
    entries = json.loads(network.config.to_json_string())
    config = {name: value for name, value in entries.items() if name not in stale_keys}
    config |= {"architectures": [type(network).__name__], "dtype": "float32"} | extra
    return ModelState(
        config, write_files=write_files, get_written_weights=lambda: get_network_weights(network)
    )


@contextlib.contextmanager
def silence_transformers() -> Iterator[None]:
    """Temporarily suppress the warnings and progress bars of transformers."""
    logging: Any = transformers.utils.logging
    verbosity, has_progress_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if has_progress_bars:
            logging.enable_progress_bar()
