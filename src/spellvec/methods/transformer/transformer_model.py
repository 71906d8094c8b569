"""The public class for GPT and BERT models: scoring, generation and mask filling."""

from collections.abc import Iterable
from typing import overload

from spellvec.contextual.generation import TextGenerator
from spellvec.contextual.language_model import LanguageModel
from spellvec.core.settings.inference_settings import FillSettings, SamplingSettings
from spellvec.errors import SpellvecError
from spellvec.methods.transformer import decoding, token_losses
from spellvec.methods.transformer.decoding import Filling
from spellvec.methods.transformer.transformer_encoder import TransformerEncoder
from spellvec.models.arguments import to_string_list
from spellvec.networks.torch_runtime import enter_inference_mode


class Transformer(TransformerEncoder, TextGenerator, LanguageModel):
    """A GPT or BERT model, trained here or published. Only GPT generates; only BERT fills masks."""

    kind = "transformer"

    def _compute_text_scores(self, lines: list[str]) -> dict[str, float]:
        self._validate_family("compute a perplexity", "GPT", "BERT")
        with enter_inference_mode(self.threads):
            if self.objective == "causal":
                return token_losses.compute_causal_metrics(self, lines)
            return token_losses.compute_masked_metrics(self, lines)

    @overload
    def fill_mask(self, texts: str, topn: int = ...) -> list[Filling]: ...  # type: ignore[overload-overlap]
    @overload
    def fill_mask(self, texts: Iterable[str], topn: int = ...) -> list[list[Filling]]: ...
    def fill_mask(
        self, texts: Iterable[str], topn: int = FillSettings.topn
    ) -> list[Filling] | list[list[Filling]]:
        """Return the most probable fillings of the masks in each text, best first.

        Args:
            texts: Texts with 1 to 64 masks each. With any model, a mask is `[MASK]` or `<mask>`,
                and stands for one token. For a single string, the result is a single list.
            topn: The number of fillings for each text.
        """
        self._validate_family("fill masks", "BERT")
        topn, strings = FillSettings(topn=topn).topn, to_string_list(texts, "text")
        with enter_inference_mode(self.threads):
            fillings = [decoding.fill_masks(self, text, topn) for text in strings]
        return fillings[0] if isinstance(texts, str) else fillings

    def _continue_prompts(self, prompts: list[str], sampling: SamplingSettings) -> list[str]:
        self._validate_family("generate text", "GPT")
        with enter_inference_mode(self.threads):
            return decoding.generate_continuations(self, prompts, sampling)

    def _compute_line_losses(self, lines: list[str]) -> Iterable[tuple[float, int]]:
        self._validate_family("score lines", "GPT", "BERT")
        with enter_inference_mode(self.threads):
            if self.objective == "causal":
                return [(loss, n) for loss, n, _ in token_losses.iter_causal_losses(self, lines)]
            losses = token_losses.iter_masked_losses(self, lines)
            return [(loss, len(token_ids)) for loss, _, token_ids in losses]

    def _validate_family(self, action: str, *families: str) -> None:
        """Raise `SpellvecError`, naming `action`, unless the objective is one of `families`'."""
        objectives = {None: (None, "no words"), "causal": ("GPT", "the next token")}
        family, prediction = objectives.get(self.objective, ("BERT", "masked tokens"))
        if family not in families:
            raise SpellvecError(
                f"This {self.provenance.method} model predicts {prediction}, so it cannot "
                f"{action}. Give a language model like {' or '.join(families)}."
            )
