import os
import subprocess
import sys


def test_empty_data_directory_is_a_usage_error(tmp_path):
    (tmp_path / "data" / "downloads").mkdir(parents=True)
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "--collect-only", "-p", "no:cacheprovider", __file__],
        env=os.environ | {"SPELLVEC_TEST_DATA": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 4
    assert "has no files in data/downloads" in result.stderr
