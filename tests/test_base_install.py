import subprocess
import sys

import pytest

INTROSPECTION_SCRIPT = """
import pydoc, sys
sys.modules.update(dict.fromkeys("torch numba onnx rich sklearn pooch jinja2 plotly".split()))
import spellvec
from spellvec import *
assert hasattr(spellvec, "train") and not hasattr(spellvec, "absent")
assert "the train extra" in pydoc.render_doc(spellvec)
assert "the transformers extra" in Transformer.__doc__
try:
    train("corpus.txt")
except MissingExtraError as error:
    print(error)
"""


def test_missing_extra_raises_on_call_but_not_on_attribute_access():
    result = subprocess.run(
        [sys.executable, "-c", INTROSPECTION_SCRIPT], capture_output=True, text=True
    )
    assert 'pip install ".[train]"' in result.stdout, result.stderr


@pytest.mark.parametrize(
    ("arguments", "expected_extra"),
    [
        (["finetune", "en", "rows.csv"], "classify"),
        (["distill", "en"], "train"),
        (["train", "elmo", "rows.csv"], "train"),
        (["train", "gpt", "rows.csv"], "transformers"),
    ],
)
def test_error_names_the_smallest_sufficient_extra(tmp_path, arguments, expected_extra):
    (tmp_path / "rows.csv").write_text("text,label\n" + "red apple,fruit\nblue car,vehicle\n" * 5)
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['numba', 'rich', 'threadpoolctl']))\n"
        "from spellvec.cli.main import main; main()"
    )
    command = [sys.executable, "-c", code, *arguments, "-o", "model"]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert result.stderr.endswith(f'pip install ".[{expected_extra}]"\n')
