"""Luka, Soulier and Picard's encoder and losses, compared with naive loop implementations."""

import itertools

import numpy as np
import pytest
import torch

from spellvec.methods.bicharaconv import paper_losses
from spellvec.methods.bicharaconv.paper_encoder import BilinearProduct, PaperConfig, PaperEncoder
from spellvec.methods.bicharaconv.triplets import SentenceBatch, split_into_sentences
from spellvec.text.alphabet import Alphabet
from spellvec.training.static.shard_sampler import CorpusShard


@pytest.fixture(autouse=True)
def _seed_torch():
    torch.manual_seed(0)


@pytest.fixture
def batch():
    mask = torch.ones(2, 3, 4, dtype=torch.bool)
    mask[0, 1, 3] = mask[1, 2, 2:] = False
    return (0.3 * torch.randn(2, 3, 4, 5)).requires_grad_(), mask


@torch.no_grad()
def test_bilinear_product_matches_equation_5():
    block, x = BilinearProduct(channels=3, kernel_size=3), torch.randn(3, 6)
    u, v, weights = block.u.weight, block.v.weight[..., 0], block.weights.weight[..., 0]
    expected = torch.zeros(3, 6)
    for output, t, k in itertools.product(range(3), range(6), (-1, 0, 1)):
        if 0 <= t - k < 6:
            w_k = sum(weights[output, i] * torch.outer(u[i, :, 1 - k], v[i]) for i in range(3))
            expected[output, t] += (torch.outer(x[:, t - k], x[:, t]) * w_k).sum()
    torch.testing.assert_close(block(x[None])[0], expected)


def compute_reference_triplet_loss(vectors, mask, margin):
    words = [(group, s, vectors[group, s, w]) for group, s, w in mask.nonzero().tolist()]
    terms = [
        (q - p).square().sum() + margin - (q - n).square().sum()
        for (qg, qs, q), (pg, ps, p), (ng, ns, n) in itertools.permutations(words, 3)
        if qg == pg == ng and qs == ps != ns
    ]
    active = [term for term in terms if term > 0]
    assert 0 < len(active) < len(terms)
    return sum(active) / len(active)


def test_triplet_loss_and_gradient_match_equation_6(batch):
    actual, expected = (
        paper_losses.compute_triplet_loss(*batch, 0.4),
        compute_reference_triplet_loss(*batch, 0.4),
    )
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(loss, batch[0]) for loss in (actual, expected))
    )


def test_orthogonalization_loss_weights_words_by_count():
    vectors, counts = 0.3 * torch.randn(4, 5), torch.tensor([1, 3, 2, 1])
    z = vectors.repeat_interleave(counts, dim=0)
    second_moment, mean = sum(torch.outer(row, row) for row in z) / len(z), sum(z) / len(z)
    expected = (second_moment - torch.outer(mean, mean) - torch.eye(5)).square().sum()
    torch.testing.assert_close(
        paper_losses.compute_orthogonalization_loss(vectors, counts), expected
    )


def test_encoder_has_19m_parameters_and_repeats_short_words():
    network = PaperEncoder(PaperConfig(letters=4, dim=300))
    assert round(sum(parameter.numel() for parameter in network.parameters()) / 1e6) == 19
    one_hot = network.encode_one_hot(
        torch.from_numpy(Alphabet("ab").encode_characters(["ab?", "b" * 40]))
    )
    assert one_hot.argmax(1).tolist() == [[1, 2, 3, 0] * 6 + [1], [1] + [3] * 24]
    torch.testing.assert_close(one_hot[0, :, :4].T @ one_hot[0, :, :4], torch.eye(4))


def test_sentences_have_at_most_11_words_from_one_line():
    sentences = split_into_sentences(CorpusShard(np.arange(27), np.repeat([0, 2], [12, 15]), 27))
    assert [row[row >= 0].tolist() for row in sentences] == [
        [*range(11)],
        [*range(12, 23)],
        [*range(23, 27)],
    ]


@pytest.mark.parametrize(("sentence_count", "group_count"), [(50, 1), (120, 12)])
def test_batch_deduplicates_words(sentence_count, group_count):
    sentences = np.random.default_rng(0).integers(-1, 30, (sentence_count, 11))
    batch = SentenceBatch.from_sentences(sentences, torch.as_tensor)
    assert len(batch.word_indices) == group_count
    token_ids = sentences[sentences >= 0]
    assert batch.word_ids.tolist() == [*range(30)]
    assert batch.counts.tolist() == np.bincount(token_ids).tolist()
    assert batch.word_ids[batch.word_indices[batch.mask]].tolist() == token_ids.tolist()
