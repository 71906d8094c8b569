"""Fuzz the readers: load mutated model and vector files, with a memory limit and a timeout.

    python tests/formats/mutations.py [CASES [SEED]]

Prints each failure, and exits with 1 if there is any. SEED and the case number determine a case.
"""

import contextlib
import random
import resource
import shutil
import signal
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import numpy as np

import spellvec

SAVED_MODELS = Path(__file__).parent / "saved" / "v2"
FILE_FORMATS = {
    "a.vec": "word2vec-text",
    "a.txt": "glove",
    "a.txt.gz": "glove",
    "a.vec.xz": "word2vec-text",
    "a.w2v": "word2vec-binary",
    "a.w2v.zst": "word2vec-binary",
    "a.bin": "fasttext-bin",
    "a.bin.bz2": "fasttext-bin",
    "a.int8": "int8",
}
BOUNDARY_VALUES = [
    b"\xff\xff\xff\x7f",
    b"\xff" * 8,
    b"\0" * 4,
    b"9" * 12,
    b"-1",
    b"nan",
    b"1e99",
    b"\n",
    b" ",
]
MAX_MEMORY_BYTES = 4 << 30
TIMEOUT_SECONDS = 10


class LoadTimeout(BaseException):
    pass


def mutate_bytes(content, rng):
    """Return `content` after random truncations, bit flips, insertions and deletions."""
    data = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 5])):
        offset = rng.randrange(min(len(data), rng.choice([16, 128, len(data)])) or 1)
        operation, boundary_value = rng.randrange(6), rng.choice(BOUNDARY_VALUES)
        if operation == 0:
            del data[offset:]
        elif operation == 1 and data:
            data[offset] ^= 1 << rng.randrange(8)
        elif operation == 2:
            data[offset : offset + len(boundary_value)] = boundary_value
        elif operation == 3:
            data[offset:offset] = boundary_value
        elif operation == 4:
            del data[offset : offset + rng.randrange(1, 9)]
        else:
            data[offset : offset + 4] = rng.randbytes(4)
    return bytes(data) if data != content else content[:-2]


def is_same_model(model, path):
    original = spellvec.load(path)
    return model.words == original.words and np.array_equal(model.vectors, original.vectors)


def detect_failure(source):
    """Load a mutated `source`. Return None for a usable model or a `SpellvecError`."""
    signal.alarm(TIMEOUT_SECONDS)
    try:
        model = spellvec.load(source)
        # An int8 file's checksum covers its content, and not the padding of its header.
        if source.is_dir() or (
            source.suffix == ".int8" and not is_same_model(model, source.with_stem("clean"))
        ):
            return "a damaged model loaded"
        vectors = model.embed([*model.words[:3], "unseen"], missing="zeros")
        model.most_similar(model.words[0])
        return (
            None if vectors.shape[1] == model.dim and not np.isnan(vectors).any() else "bad vectors"
        )
    except spellvec.SpellvecError:
        return None
    except Exception, LoadTimeout:
        return traceback.format_exc(limit=-2)
    finally:
        signal.alarm(0)


def iter_failures(work_directory, case_count, seed):
    shutil.copytree(SAVED_MODELS, work_directory / "saved")
    model = spellvec.load(SAVED_MODELS / "subword")
    for name, format in FILE_FORMATS.items():
        model.save(work_directory / name, format)
    model.save(work_directory / "clean.int8", "int8")
    shutil.make_archive(work_directory / "a", "zip", work_directory, "a.vec")
    files = [work_directory / name for name in [*FILE_FORMATS, "a.zip"]]
    directories = sorted(path for path in (work_directory / "saved").iterdir() if path.is_dir())
    for case in range(case_count):
        rng = random.Random(f"{seed} {case}")
        source = target_file = rng.choice(rng.choice([files, files, directories]))
        if source.is_dir():
            target_file = rng.choice(sorted(filter(Path.is_file, source.rglob("*"))))
        content = target_file.read_bytes()
        target_file.write_bytes(mutate_bytes(content, rng))
        if failure := detect_failure(source):
            yield f"case {case}, {target_file.relative_to(work_directory)}: {failure}"
        target_file.write_bytes(content)


def main(case_count=10_000, seed=0):
    def raise_timeout(*arguments):
        raise LoadTimeout

    signal.signal(signal.SIGALRM, raise_timeout)
    with contextlib.suppress(ValueError):  # macOS has no such limit
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    with tempfile.TemporaryDirectory() as work_directory, warnings.catch_warnings(action="ignore"):
        failures = list(iter_failures(Path(work_directory), case_count, seed))
    print(*failures, f"{case_count} cases, {len(failures)} failures", sep="\n")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
