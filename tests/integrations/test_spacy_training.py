import numpy as np
import pytest
import spacy
from spacy.cli.init_config import init_config
from spacy.cli.train import train
from spacy.tokens import DocBin

from spellvec.integrations.spacy import add_vectors


@pytest.mark.parametrize("has_sourced_component", [False, True])
def test_spacy_train_uses_and_saves_the_vectors(table_model, tmp_path, has_sourced_component):
    source = add_vectors(spacy.blank("en"), table_model)
    source.add_pipe("sentencizer")
    source.to_disk(tmp_path / "vectors")
    documents = list(source.pipe(["tiger zebra", "piano violin"]))
    for document, is_animal in zip(documents, (1.0, 0.0), strict=True):
        document.cats = {"animal": is_animal, "music": 1 - is_animal}
    DocBin(docs=documents).to_disk(tmp_path / "data.spacy")
    config = init_config(lang="en", pipeline=["textcat"], optimize="efficiency")
    config["components"]["textcat"]["model"] = {
        "@architectures": "spacy.TextCatCNN.v2",
        "exclusive_classes": True,
        "tok2vec": {
            "@architectures": "spacy.HashEmbedCNN.v2",
            "width": 8,
            "depth": 1,
            "embed_size": 50,
            "window_size": 1,
            "maxout_pieces": 2,
            "subword_features": False,
            "pretrained_vectors": True,
        },
    }
    if has_sourced_component:
        config["nlp"]["pipeline"].append("sentencizer")
        config["components"]["sentencizer"] = {"source": str(tmp_path / "vectors")}
    config.to_disk(tmp_path / "config.cfg", interpolate=False)
    overrides = dict.fromkeys(["paths.train", "paths.dev"], str(tmp_path / "data.spacy"))
    overrides |= {"paths.vectors": str(tmp_path / "vectors"), "training.max_steps": 2}
    train(tmp_path / "config.cfg", tmp_path / "trained", overrides=overrides)
    document = spacy.load(tmp_path / "trained" / "model-last")("Giraffe")
    np.testing.assert_allclose(document[0].vector, table_model["giraffe"], atol=1e-6)
    assert document.cats.keys() == {"animal", "music"}
