import copy
import subprocess
import sys

import torch
from torch import nn

from spellvec.training.optimizers import MuonAdam


def test_embeddings_and_biases_match_torch_adamw():
    torch.manual_seed(0)
    actual = nn.Sequential(nn.Embedding(9, 4), nn.LayerNorm(4))
    expected = copy.deepcopy(actual)
    groups = [
        {"params": expected[0].parameters(), "lr": 0.3, "weight_decay": 0.1},
        {"params": expected[1].parameters(), "lr": 0.02, "weight_decay": 0},
    ]
    for network, optimizer in (
        (actual, MuonAdam(actual, 0.1, "cpu", {"0.weight": 3.0}, weight_decay=0.1)),
        (expected, torch.optim.AdamW(groups, betas=(0.9, 0.99), eps=1e-10)),
    ):
        for step in range(5):
            (network(torch.tensor([step, 7])) - torch.arange(4)).square().sum().backward()
            optimizer.step()
            optimizer.zero_grad()
    torch.testing.assert_close(actual.state_dict(), expected.state_dict())


def test_a_step_does_not_import_the_torch_compiler():
    code = """
import sys, torch
from spellvec.training.optimizers import MuonAdam
network = torch.nn.Linear(4, 4)
network(torch.ones(4)).sum().backward()
MuonAdam(network, 0.1, "cpu", {}).step()
assert "torch._dynamo" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
