import os
import subprocess
import sys

import pytest

PARENT_SCRIPT = """
import multiprocessing, sys
import spellvec

def train_all():
    options = {"dim": 64, "epochs": 1, "threads": 2, "quiet": True, "device": "cpu"}
    models = [spellvec.train(sys.argv[1], method, **options) for method in ("fasttext", "glove")]
    network = spellvec.train(sys.argv[1], "nplm", steps=2, batch_size=2048, **options)
    print(*(model.fingerprint for model in models), len(network), flush=True)

train_all()
child = multiprocessing.get_context("fork").Process(target=train_all, daemon=True)
child.start()
child.join(300)
child.kill()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forking is safe only on Linux")
def test_a_forked_child_trains_the_same_models_as_its_parent(corpus_file):
    thread_variables = {"OMP_NUM_THREADS": "2", "NUMBA_NUM_THREADS": "2"}
    process = subprocess.run(
        [sys.executable, "-c", PARENT_SCRIPT, corpus_file],
        env=os.environ | thread_variables,
        capture_output=True,
        text=True,
    )
    parent_output, *child_outputs = process.stdout.splitlines()
    assert child_outputs == [parent_output], process.stderr
