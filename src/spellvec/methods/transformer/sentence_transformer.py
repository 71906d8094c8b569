"""A sentence-transformers model: a transformer, then the pooling and layers in modules.json."""

import dataclasses
import json
import warnings
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.torch
import torch
from tokenizers import normalizers
from torch import Tensor, nn

from spellvec.contextual.contextual_vectors import TokenSequence
from spellvec.contextual.subword_encoding import encode_subwords
from spellvec.core.arrays import Floats, iter_length_batches
from spellvec.errors import SpellvecError
from spellvec.formats import sentence_modules
from spellvec.formats.sentence_modules import PipelineModule, make_unsupported_error
from spellvec.methods.transformer import pooling
from spellvec.methods.transformer.input_config import get_max_length, validate_input_config
from spellvec.methods.transformer.pretrained_io import PretrainingObjective, open_checkpoint
from spellvec.methods.transformer.transformer_model import Transformer
from spellvec.models.model_state import ModelState
from spellvec.models.word_vectors import TextRole
from spellvec.networks.torch_runtime import enter_inference_mode, iter_inference_batches

_INPUT_CONFIG_FILE = "sentence_bert_config.json"
_CONFIG_FILE = "config.json"
_WEIGHTS_FILE = "model.safetensors"
_TOKEN_BATCH_SIZE = 1024
_CHARACTER_BATCH_SIZE = 1 << 20


@dataclasses.dataclass(frozen=True, kw_only=True)
class SentencePipeline:
    """The processing before and after the transformer."""

    default_prompt: str
    role_prompts: dict[str, str]
    input_config: dict[str, Any]
    """The contents of sentence_bert_config.json."""
    include_prompt: bool
    """Whether the prompt's tokens are pooled."""
    pooling_modes: list[str]
    layers: nn.Sequential
    truncate_dim: int | None
    files: dict[str, bytes]
    """The files that define the pipeline. They are saved again, so that both libraries load it."""


class SentenceTransformer(Transformer):
    """A transformer that pools texts as its sentence-transformers configuration specifies."""

    kind = "sentence-transformer"

    def __init__(
        self, network: Any, tokenizer: Any, objective: PretrainingObjective, steps: SentencePipeline
    ) -> None:
        super().__init__(network, tokenizer, objective)
        self.pipeline = steps
        with enter_inference_mode(None):
            pooled = torch.zeros(1, len(steps.pooling_modes) * self.dim)
            self.dim = self._apply_layers(pooled).shape[1]
        if self.dim != network.config.hidden_size:
            self.objective = None

    @classmethod
    def from_directory(cls, directory: Path, device: str) -> Self:
        modules = sentence_modules.read_modules(directory)
        pipeline = _read_pipeline(directory, modules)
        network, tokenizer, objective = open_checkpoint(directory / modules[0].path, device)
        config = pipeline.input_config
        tokenizer.model_max_length = config.get("max_seq_length") or tokenizer.model_max_length
        if config.get("do_lower_case"):
            steps = filter(None, [normalizers.Lowercase(), tokenizer.backend_tokenizer.normalizer])
            tokenizer.backend_tokenizer.normalizer = normalizers.Sequence(list(steps))
        return cls(network, tokenizer, objective, pipeline)

    def to_state(self) -> ModelState:
        return dataclasses.replace(super().to_state(), files=self.pipeline.files)

    def _pool_texts(self, texts: list[str]) -> Floats:
        return self._pool_with_prompt(texts, self.pipeline.default_prompt, None)

    def _embed_for_role(self, texts: list[str], role: TextRole) -> Floats:
        return self._pool_with_prompt(texts, self.pipeline.role_prompts.get(role, ""), role)

    def _pool_with_prompt(self, texts: list[str], prompt: str, role: TextRole | None) -> Floats:
        """Embed `prompt + text` for each of `texts`, within the token limit of `role`."""
        max_tokens, skip_count, modes = self.window, 0, self.pipeline.pooling_modes
        if max_length := get_max_length(self.pipeline.input_config, role):
            max_tokens = min(max_length, self.max_positions) - sum(self.special_tokens)
        if prompt and not self.pipeline.include_prompt:
            (prompt_ids,) = encode_subwords(self.backend_tokenizer, [prompt])
            skip_count = len(self.prefix_ids) + len(prompt_ids)
        vectors = np.zeros((len(texts), self.dim), np.float32)
        for indices in iter_length_batches(list(map(len, texts)), _CHARACTER_BATCH_SIZE):
            token_ids = self._encode_texts([prompt + texts[index] for index in indices], max_tokens)
            lengths = np.array(list(map(len, token_ids)))
            for batch in iter_inference_batches(lengths.tolist(), _TOKEN_BATCH_SIZE):
                if len(batch := batch[lengths[batch] > skip_count]):
                    with enter_inference_mode(self.threads):
                        outputs, batch_lengths = self._run_base_model([token_ids[i] for i in batch])
                        pooled = pooling.pool_states(outputs[0], batch_lengths, modes, skip_count)
                        vectors[indices[batch]] = self._apply_layers(pooled).numpy()
        return vectors

    def _encode_texts(self, texts: list[str], max_tokens: int) -> list[list[int]]:
        """Encode `texts`, truncate each to `max_tokens`, and add the special tokens."""
        encoded = encode_subwords(self.backend_tokenizer, texts)
        if max(map(len, encoded)) > max_tokens:
            warnings.warn(
                f"Texts of over {max_tokens} subwords are truncated to that length, this model's "
                "maximum. Split them to embed all of their content.",
                stacklevel=1,
            )
        from_left = self.subword_tokenizer.truncation_side == "left"
        span = slice(-max_tokens, None) if from_left else slice(max_tokens)
        return [[*self.prefix_ids, *token_ids[span], *self.suffix_ids] for token_ids in encoded]

    def _apply_layers(self, pooled: Tensor) -> Tensor:
        """Map `pooled` (..., modes × hidden size) to (..., dim). These small layers use the CPU."""
        vectors: Tensor = self.pipeline.layers(pooled.float().cpu())
        return vectors[..., : self.pipeline.truncate_dim]

    def _compute_batch_states(self, batch: list[TokenSequence], layers: list[int]) -> Tensor:
        states = super()._compute_batch_states(batch, layers)
        if states.shape[-1] == self.dim:
            return states
        # Treat each token as a pooled text, so that token vectors also have `dim` values.
        return self._apply_layers(states.repeat(1, 1, 1, len(self.pipeline.pooling_modes)))


def _read_pipeline(directory: Path, modules: list[PipelineModule]) -> SentencePipeline:
    """Read the settings of `modules` from `directory`; raise `SpellvecError` if unsupported."""
    if [module.name for module in modules[:2]] != ["Transformer", "Pooling"]:
        raise make_unsupported_error(directory, modules[modules[0].name == "Transformer"].name)
    entries = [
        {"idx": index, "name": str(index), "path": path if index else "", "type": module_type}
        for index, (module_type, path) in enumerate(modules)
    ]
    files = {sentence_modules.MODULES_FILE: json.dumps(entries, indent=1).encode()}
    names = [f"{m.path}/{name}" for m in modules[1:] for name in (_CONFIG_FILE, _WEIGHTS_FILE)]
    paths = {name: directory / name for name in [sentence_modules.MODEL_SETTINGS_FILE, *names]}
    # Early releases named this file after the architecture.
    for path in sorted((directory / modules[0].path).glob("sentence_*_config.json")):
        paths.setdefault(_INPUT_CONFIG_FILE, path)
    files |= {name: path.read_bytes() for name, path in paths.items() if path.exists()}
    settings = sentence_modules.read_optional_json(directory / sentence_modules.MODEL_SETTINGS_FILE)
    input_config = json.loads(files.get(_INPUT_CONFIG_FILE, b"{}"))
    validate_input_config(directory, input_config)
    pooling_config = json.loads((directory / modules[1].path / _CONFIG_FILE).read_bytes())
    if unknown_settings := sorted(pooling_config.keys() - pooling.POOLING_SETTINGS):
        raise make_unsupported_error(directory, f"the pooling setting {unknown_settings[0]}")
    modes = pooling.get_pooling_modes(pooling_config)
    if unknown_modes := set(modes) - set(pooling.MODES.values()):
        raise make_unsupported_error(directory, f"pooling by {unknown_modes.pop()}")
    prompt_name = settings.get("default_prompt_name")
    return SentencePipeline(
        default_prompt=(settings["prompts"][prompt_name] or "") if prompt_name else "",
        role_prompts=sentence_modules.get_role_prompts(settings),
        input_config=input_config,
        include_prompt=pooling_config.get("include_prompt", True),
        pooling_modes=modes,
        layers=nn.Sequential(*(_load_layer(directory, module) for module in modules[2:])).eval(),
        truncate_dim=settings.get("truncate_dim"),
        files=files,
    )


def _load_layer(directory: Path, module: PipelineModule) -> nn.Module:
    """Build the post-pooling `module`, and load its weights from `directory`."""
    path = directory / module.path
    config = sentence_modules.read_optional_json(path / _CONFIG_FILE)
    if (layer := pooling.build_layer(module.name, config)) is None:
        raise make_unsupported_error(directory, f"{module.name}, as {module.path} configures it")
    if expected_shapes := {name: tensor.shape for name, tensor in layer.state_dict().items()}:
        if not (path / _WEIGHTS_FILE).exists():
            raise SpellvecError(
                f"{path} has no weights in safetensors, and loading a pickle can run arbitrary "
                "code. Save the model again with a recent sentence-transformers."
            )
        weights = safetensors.torch.load((path / _WEIGHTS_FILE).read_bytes())
        if {name: tensor.shape for name, tensor in weights.items()} != expected_shapes:
            raise ValueError(f"the weights in {module.path} do not match its {_CONFIG_FILE}")
        layer.load_state_dict(weights)
    return layer
