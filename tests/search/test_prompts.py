"""A sentence-transformer's query and document prompts."""

import json

import numpy as np
import pytest
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import StaticEmbedding
from tokenizers import Tokenizer, models, pre_tokenizers

import spellvec
from spellvec import Index
from spellvec.io import checksums

# Orthogonal vectors, and no shared n-gram: only a prompt can make two texts similar.
VOCABULARY = ["[UNK]", "aaa", "bbb", "ccc", "ddd"]


def build_model(directory, prompts):
    token_ids = {word: index for index, word in enumerate(VOCABULARY)}
    tokenizer = Tokenizer(models.WordLevel(token_ids, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    embedding = StaticEmbedding(tokenizer, np.eye(len(VOCABULARY), dtype=np.float32))
    SentenceTransformer(modules=[embedding], prompts=prompts).save(
        str(directory), create_model_card=False
    )
    return spellvec.load(directory)


@pytest.fixture
def query_prompt_model(tmp_path):
    return build_model(tmp_path / "model", {"query": "bbb "})


def test_the_query_prompt_is_applied_also_after_loading(query_prompt_model, tmp_path):
    index = Index(["aaa", "bbb"], query_prompt_model)
    assert [match.text for match in index.search("ccc")] == ["bbb"]
    assert index.search(["", " "]) == [[], []]
    index.save(tmp_path / "index")
    assert Index.load(tmp_path / "index").search("ccc") == index.search("ccc")


def test_the_document_prompt_is_applied(tmp_path):
    index = Index(["aaa"], build_model(tmp_path, {"document": "ddd "}))
    assert [match.text for match in index.search("ddd")] == ["aaa"]


def test_near_duplicates_embeds_both_texts_as_documents(query_prompt_model):
    assert list(Index(["aaa", "bbb"], query_prompt_model).near_duplicates(min_score=0.1)) == []


def test_an_index_of_format_1_stays_without_prompts(query_prompt_model, tmp_path):
    directory = tmp_path / "index"
    Index(["aaa", "bbb"], query_prompt_model).save(directory)
    config = {"format": "spellvec-index", "format_version": 1, "exhaustive": False, "shards": 1}
    (directory / "index.json").write_text(json.dumps(config))
    (directory / checksums.CHECKSUMS_FILE).unlink()
    checksums.write_checksums(directory)
    Index.load(directory).save(tmp_path / "resaved")
    for path in (directory, tmp_path / "resaved"):
        assert [match for match in Index.load(path).search("ccc") if match.score > 0.1] == []
