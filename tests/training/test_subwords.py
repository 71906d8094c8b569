import importlib
import sys

import pytest
import tokenizers

import spellvec


def test_tokenizers_without_trainers_raises_missing_extra_error(monkeypatch):
    monkeypatch.delattr(tokenizers, "trainers")
    monkeypatch.setitem(sys.modules, "tokenizers.trainers", None)
    monkeypatch.delitem(sys.modules, "spellvec.training.subword_training", raising=False)
    with pytest.raises(spellvec.MissingExtraError, match="requires tokenizers<1"):
        importlib.import_module("spellvec.training.subword_training")
