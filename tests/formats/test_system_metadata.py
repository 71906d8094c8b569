import pytest

import spellvec
from spellvec.io import checksums

APPLE_DOUBLE_HEADER = b"\x00\x05\x16\x07\x00\x02\x00\x00Mac OS X        "


def add_system_metadata(directory):
    paths = [path.with_name(f"._{path.name}") for path in directory.rglob("*")]
    names = ".DS_Store", "Thumbs.db", "desktop.ini", "__MACOSX/list"
    paths += [directory / name for name in names]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(APPLE_DOUBLE_HEADER)
    return paths


def test_model_and_index_load_and_are_replaced(character_model, tmp_path):
    index = spellvec.Index(["tiger", "piano"], model=character_model)
    character_model.save(tmp_path / "model")
    index.save(tmp_path / "index")
    add_system_metadata(tmp_path / "model")
    add_system_metadata(tmp_path / "index")
    assert spellvec.load(tmp_path / "model").fingerprint == character_model.fingerprint
    assert len(spellvec.Index.load(tmp_path / "index")) == 2
    character_model.save(tmp_path / "model", overwrite=True)
    index.save(tmp_path / "index", overwrite=True)


def test_listed_metadata_may_be_missing(table_model, tmp_path):
    """A save on an exFAT drive lists the `._` files, which a copy to another drive drops."""
    table_model.save(tmp_path / "model")
    listing = tmp_path / "model" / checksums.CHECKSUMS_FILE
    listing.write_bytes(
        checksums._serialize_checksums(
            checksums.read_checksums(listing) | {"._words.json": "0" * 16}
        )
    )
    assert spellvec.load(tmp_path / "model").words == table_model.words


def test_only_metadata_counts_as_an_empty_directory(table_model, tmp_path):
    (tmp_path / "model").mkdir()
    add_system_metadata(tmp_path / "model")
    table_model.save(tmp_path / "model")
    (tmp_path / "model" / "my-thumbs.db").touch()
    with pytest.raises(spellvec.SpellvecError, match=r"also holds my-thumbs\.db"):
        table_model.save(tmp_path / "model", overwrite=True)
