import os
import subprocess
import sys

import pytest

CALLEE = """
from spellvec.kernels.jit import inlined

@inlined
def get_offset():
    return {offset}
"""
CALLER = """
from callee import get_offset
from constants import FACTOR
from spellvec.kernels.jit import kernel

@kernel
def compute_value():
    return FACTOR * get_offset()
"""
PROGRAM = "from caller import compute_value as f; print(f(), len(f.stats.cache_hits))"


@pytest.fixture
def run_kernel(tmp_path):
    def run(offset, factor, **environment):
        (tmp_path / "callee.py").write_text(CALLEE.format(offset=offset))
        (tmp_path / "constants.py").write_text(f"FACTOR = {factor}")
        (tmp_path / "caller.py").write_text(CALLER)
        output = subprocess.check_output(
            [sys.executable, "-B", "-c", PROGRAM], cwd=tmp_path, env=os.environ | environment
        )
        value, cache_hit_count = map(int, output.split())
        return value, cache_hit_count

    return run


def test_cache_is_invalidated_by_callees_and_constants_in_other_files(run_kernel):
    assert run_kernel(offset=1, factor=10) == (10, 0)
    assert run_kernel(offset=1, factor=10) == (10, 1)
    assert run_kernel(offset=2, factor=10) == (20, 0)
    assert run_kernel(offset=2, factor=30) == (60, 0)


def test_a_kernel_runs_where_no_cache_directory_is_writable(run_kernel, tmp_path):
    # A file at the directory's path makes it unwritable even for root.
    blocker = tmp_path / "__pycache__"
    blocker.touch()
    directories = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocker))
    assert run_kernel(offset=1, factor=10, **directories) == (10, 0)
