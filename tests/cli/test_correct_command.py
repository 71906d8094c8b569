import json

from spellvec.io import streams


def test_plain_text_keeps_its_line_endings_across_blocks(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "_BLOCK_BYTES", 7)
    source, output = tmp_path / "in.txt", tmp_path / "out.txt"
    source.write_bytes("Teh café\r\n\r\n  arived \rlate,\nbecuase".encode())
    expected = "The café\r\n\r\n  arrived \rlate,\nbecause".encode()
    assert cli("correct", source).stdout_bytes == expected
    assert cli("correct", source, "-o", output).stdout == ""
    assert output.read_bytes() == expected


def test_one_column_of_a_table_is_corrected_in_its_own_format(cli, tmp_path):
    table = 'id,note,body\n007,becuase,"Teh parcel,\nit arived"\n008,teh,\n'
    expected = 'id,note,body\n007,becuase,"The parcel,\nit arrived"\n008,teh,\n'
    assert cli("correct", "--column", "body", input=table).stdout == expected
    assert cli("correct", input="id\ttext\n1\tteh end\n").stdout == "id\ttext\n1\tthe end\n"
    records = '{"text": "teh end", "price": 1.10}\n{"text": null, "price": 2}\n'
    assert cli("correct", input=records).stdout == records.replace("teh", "the")


def test_listed_changes_can_be_applied_as_variants(cli, tmp_path):
    text, changes = "all is well\nTeh parcel arived\n", tmp_path / "changes.csv"
    first = json.loads(cli("correct", "--changes", "--json", input=text).stdout.splitlines()[0])
    assert first.pop("probability") > 0.9
    assert first == {"line": 2, "spelling": "Teh", "word": "The", "context": "Teh parcel arived"}
    cli("correct", "--changes", "--protect", "arived", "-o", changes, input=text)
    options = "--variants", changes, "--min-probability", 1
    assert cli("correct", *options, input="teh parcel arived").stdout == "the parcel arived"


def test_protected_words_are_read_from_a_file(cli, tmp_path):
    (words := tmp_path / "words.txt").write_text("arived\nbecuase\n")
    result = cli("correct", "--protected-words", words, input="teh parcel arived becuase\n")
    assert result.stdout == "the parcel arived becuase\n"
