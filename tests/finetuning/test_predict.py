import dataclasses
from pathlib import Path

import spellvec

SAVED = Path(__file__).parents[1] / "formats" / "saved" / "v2"


def test_a_label_is_printed_as_one_line_of_text(cli, tmp_path):
    model = spellvec.load(SAVED / "task-head", device="cpu")
    model.task = dataclasses.replace(model.task, kind="classes", labels=["\x1b]0;title\nmore"])
    model.save(tmp_path / "m")
    assert cli("predict", tmp_path / "m", input="river\n").stdout == "\\x1b]0;title\\nmore\n"
