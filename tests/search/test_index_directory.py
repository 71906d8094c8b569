import json
from pathlib import Path

import numpy as np
import pytest

import spellvec
from spellvec import Index, SpellvecError
from spellvec.io import checksums

TEXTS = ["cat", "", "two\nlines \ud800", "Car 54", "cat"]


@pytest.fixture
def model():
    return spellvec.from_vectors(["cat", "kitten", "car"], np.array([[1, 0], [1, 0.1], [0, 1]]))


@pytest.fixture
def directory(model, tmp_path):
    Index(TEXTS, model).save(tmp_path / "index")
    return tmp_path / "index"


def test_a_saved_index_can_be_moved_added_to_and_saved_again(model, directory):
    moved = directory.rename(directory.with_name("moved"))
    index, queries = Index.load(moved), ["kitten", "car54", "two lines"]
    assert list(index) == TEXTS
    assert index.search(queries) == Index(TEXTS, model).search(queries)
    index.add("kitten")
    index.save(moved, overwrite=True)
    assert Index.load(moved).search("kitten")[0] == (5, "kitten", 1)


def test_an_empty_index_can_be_saved(model, tmp_path):
    Index([], model).save(tmp_path / "index")
    assert Index.load(tmp_path / "index").search("cat") == []


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_an_index_of_each_format_version_loads(version):
    """These directories were written once, and must never be regenerated."""
    index = Index.load(Path(__file__).parent / "saved" / version)
    assert list(index) == ["cat", "", "Car 54", "cat"]
    assert [match.position for match in index.search("kitten", 2)] == [0, 3]
    assert index.search("car54")[0].position == 2


def test_format_2_keeps_its_ids_and_columns():
    index = Index.load(Path(__file__).parent / "saved" / "v2")
    index.add({"sku": "e", "kind": "car", "number": 7})
    assert index.ids == ["a", None, 54, "d", "e"]
    assert index.search("car 7")[0].id == "e"


def test_saving_does_not_overwrite_other_files(model, directory, tmp_path):
    index = Index(["car"], model)
    with pytest.raises(SpellvecError, match="already holds an index"):
        index.save(directory)
    (directory / "notes.txt").write_text("mine")
    with pytest.raises(SpellvecError, match=r"also holds notes\.txt"):
        index.save(directory, overwrite=True)
    model.save(tmp_path / "model")
    with pytest.raises(SpellvecError, match="is not an index"):
        index.save(tmp_path / "model", overwrite=True)
    assert list(Index.load(directory)) == TEXTS


def test_loading_an_invalid_index_raises(directory):
    with pytest.raises(SpellvecError, match="is not an index"):
        Index.load(directory / "model")
    (directory / "texts.json").write_text('["cat"]')
    with pytest.raises(SpellvecError, match=r"texts\.json does not match its checksum"):
        Index.load(directory)
    (directory / checksums.CHECKSUMS_FILE).unlink()
    checksums.write_checksums(directory)
    with pytest.raises(SpellvecError, match="does not fit the texts"):
        Index.load(directory)
    (directory / "index.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(SpellvecError, match="Upgrade spellvec"):
        Index.load(directory)
