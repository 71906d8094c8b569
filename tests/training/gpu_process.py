"""Functions for the child process of test_gpu.py, in which torch may be patched permanently."""

import contextlib
from unittest import mock

import numpy as np

import spellvec

PATCHES = contextlib.ExitStack()


def start_simulated_gpu():
    from simulated_gpu import simulate_gpu

    PATCHES.enter_context(simulate_gpu())
    for module in (
        "networks.devices",
        "networks.torch_runtime",
        "methods.transformer.pretrained_io",
    ):
        target = f"spellvec.{module}.resolve_device"
        PATCHES.enter_context(
            mock.patch(target, lambda device, *_: device if device == "cpu" else "gpu")
        )


def train_and_embed(corpus, method, directory, options):
    model = spellvec.train(corpus, method, output=directory, device="cuda", quiet=True, **options)
    assert model.provenance.settings["device"] != "cpu"
    assert np.isfinite(model.embed_texts(["river water", "piano"])).all()
