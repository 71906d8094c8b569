"""The paper's recipe: train an encoder directly on text, with no static embeddings or decoder."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spellvec.core.arrays import Ints, iter_slices
from spellvec.core.settings.encoder_settings import BiCharaConvSettings
from spellvec.methods.bicharaconv import encoder_training, triplets
from spellvec.methods.bicharaconv.encoder_export import export_encoder, load_or_build_network
from spellvec.methods.bicharaconv.encoder_factory import EncoderNetwork, encode_length_buckets
from spellvec.methods.bicharaconv.paper_encoder import PaperEncoder
from spellvec.methods.bicharaconv.paper_losses import count_active_triplets
from spellvec.models.character.character_vectors import CharacterVectors
from spellvec.spelling.default_edits import build_default_edit_model
from spellvec.spelling.edit_learning import train_edit_model
from spellvec.spelling.typo_generator import TypoGenerator
from spellvec.text.alphabet import Alphabet
from spellvec.text.corpus import Corpus
from spellvec.training.loop import Run, compute_linear_decay
from spellvec.training.network_stage import configure_torch
from spellvec.training.optimizers import MuonAdam
from spellvec.training.static import postprocessing

_MAX_VALIDATION_PAGES = 16
_MAX_VALIDATION_SENTENCES = 1000
_WORD_BATCH_SIZE = 2048


def train_end_to_end(corpus: Corpus, settings: BiCharaConvSettings, run: Run) -> CharacterVectors:
    """Train an encoder on `corpus`, and report its held-out triplet accuracy before and after."""
    with configure_torch(run, settings.seed):
        network, alphabet = load_or_build_network(None, settings, corpus.words)
        stage = EndToEndStage(network, alphabet, corpus, settings, run)
        before = stage.compute_held_out_accuracy()
        run.train("encoder", stage)
        after = stage.compute_held_out_accuracy()
        run.report["held_out_triplets_in_order"] = {"before": before, "after": after}
        if before is not None:
            run.progress.log_message(
                f"held-out triplets in the right order: {before:.1%} before, {after:.1%} after"
            )
        if settings.refine:
            stage.refine_output()
        encoder = export_encoder(network, alphabet)
    return CharacterVectors(postprocessing.build_vocabulary(corpus), encoder)


class EndToEndStage(triplets.TripletStage):
    """Train an encoder on the paper's losses, plus a loss that aligns typos with their words."""

    def __init__(
        self,
        network: EncoderNetwork,
        alphabet: Alphabet,
        corpus: Corpus,
        settings: BiCharaConvSettings,
        run: Run,
    ) -> None:
        rate, multipliers = settings.learning_rate, encoder_training.ADAM_RATE_MULTIPLIERS
        optimizer = (
            torch.optim.Adam(network.to(run.device).parameters(), rate, fused=True)
            if settings.schedule == "paper"
            else MuonAdam(network, rate, run.device, multipliers, refresh_interval=1)
        )
        pages = np.arange(corpus.page_count)
        validation_pages = pages[19::20][:_MAX_VALIDATION_PAGES]
        pages = np.setdiff1d(pages, validation_pages)
        batch_size = settings.batch_size // triplets.SENTENCE_LENGTH
        super().__init__(network, optimizer, corpus, pages, batch_size, settings, run)
        self.steps = settings.steps or self.steps
        self._alphabet, self._token_count = alphabet, corpus.token_count
        self._words = np.array(corpus.words, object)
        self._validation_sentences = np.zeros((0, triplets.SENTENCE_LENGTH), int)
        if len(validation_pages):
            sampler = triplets.build_sentence_sampler(corpus, settings, validation_pages)
            # More sentences would delay the start of a large network's training.
            count = min(_MAX_VALIDATION_SENTENCES, 4 * batch_size)
            self._validation_sentences = triplets.load_shuffled_sentences(sampler, 0)[:count]
        prior = build_default_edit_model(corpus.words)
        edit_model = train_edit_model(prior, run.spellings, corpus.words)
        self._typo_generator = TypoGenerator(edit_model, corpus.words)

    def get_lr_factor(self, step: int) -> float:
        if self.settings.schedule == "paper":
            return 1.0
        return compute_linear_decay(step, self.steps, warmup_fraction=0.03)

    def compute_loss(self, step: int) -> tuple[Tensor, int]:
        batch = self.get_batch(step)
        words = self._words[batch.word_ids].tolist()
        rng = np.random.default_rng([self.settings.seed, self.world.rank, step])
        typo_rows = np.flatnonzero(rng.random(len(words)) < self.settings.typo_rate)
        typos = self._typo_generator.misspell_words([words[i] for i in typo_rows.tolist()], rng)
        source_rows = self.to_tensor(typo_rows)
        vectors, typo_vectors = self.encode_words(words + typos).split([len(words), len(typos)])
        loss = self.compute_paper_loss(vectors, batch)
        if typos:
            typo_loss = self._compute_typo_loss(typo_vectors, vectors.detach()[source_rows])
            loss = loss + len(typos) / len(words) * typo_loss
        return loss, batch.token_count

    def _compute_typo_loss(self, vectors: Tensor, targets: Tensor) -> Tensor:
        """Compute stage two's loss between typos' `vectors` and their words' current `targets`."""
        loss = 1 - (vectors * targets).sum(1).mean()
        if not self.settings.contrast:
            return loss
        with self.enable_mixed_precision():
            logits = (vectors / encoder_training.CONTRASTIVE_TEMPERATURE) @ targets.T
            labels = torch.arange(len(logits), device=self.device)
            return loss + self.settings.contrast * functional.cross_entropy(logits, labels)

    def encode_words(self, words: list[str]) -> Tensor:
        """Return the unit vectors of `words`, (words, dim), in input order."""
        rows: Ints = np.arange(len(words))
        if isinstance(self.network, PaperEncoder):
            # Convolution libraries plan again for each batch size, so round it up with duplicates.
            multiple = 1 << max(len(rows).bit_length() - 5, 0)
            buckets = [self._alphabet.encode_characters(words + words[: -len(rows) % multiple])]
        else:
            buckets, rows = encode_length_buckets(self._alphabet, words, self.device)
        with self.enable_mixed_precision():
            vectors = self.network(*map(self.to_tensor, buckets))
            return functional.embedding(self.to_tensor(rows), vectors)

    @torch.no_grad()
    def compute_held_out_accuracy(self) -> float | None:
        """Return the fraction of held-out triplets whose positive is closer than their negative.

        The result is `None` if fewer than two sentences are held out.
        """
        if len(self._validation_sentences) < 2:
            return None
        batch = triplets.SentenceBatch.from_sentences(self._validation_sentences, self.to_tensor)
        self.network.eval()
        word_vectors = self.encode_words(self._words[batch.word_ids].tolist())
        self.network.train()
        vectors = batch.gather_token_vectors(word_vectors)
        errors, total = (count_active_triplets(vectors, batch.mask, m) for m in (0, math.inf))
        return round(1 - errors / total, 4)

    @torch.no_grad()
    def refine_output(self) -> None:
        """Fold `refine_embeddings`, the static models' postprocessing, into the last layer."""
        *_, layer = (m for m in self.network.eval().modules() if isinstance(m, nn.Linear))
        outputs: list[Tensor] = []
        with layer.register_forward_hook(lambda _, __, output: outputs.append(output.float())):
            frequent_words = self._words[: postprocessing.FREQUENT_WORD_COUNT].tolist()
            for batch in iter_slices(len(frequent_words), _WORD_BATCH_SIZE):
                self.encode_words(frequent_words[batch])
        sample = torch.cat(outputs).cpu().numpy()
        # An affine map is determined by its images of the origin and of each basis vector.
        points = torch.cat([layer.bias[None], layer.bias + layer.weight.T]).cpu().numpy()
        postprocessing.refine_embeddings(points, sample, self._token_count)
        layer.bias.copy_(self.to_tensor(points[0]))
        layer.weight.copy_(self.to_tensor(points[1:] - points[0]).T)
