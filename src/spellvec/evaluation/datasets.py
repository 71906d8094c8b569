"""The published word benchmarks: download on first use, SHA-256 verification and parsing."""

import csv
import hashlib
import os
from importlib import resources
from pathlib import Path

import numpy as np

from spellvec.core.arrays import Ints
from spellvec.core.registry import translate_import_errors
from spellvec.core.system import get_cache_directory
from spellvec.errors import SpellvecError
from spellvec.evaluation.rated_pairs import RatedWordPair

SIMILARITY_SETS = ("men", "mturk771", "rw", "semsim", "simlex999", "usf", "vissim", "ws353")
FRENCH_SETS = ("fr-ws353", "fr-simlex999")
TYPO_SETS = ("toefl", "wikipedia")


def read_manifest() -> dict[str, dict[str, str]]:
    """Return the rows of manifest.tsv (sha256, url, credit and terms), keyed by file name."""
    lines = resources.files(__package__).joinpath("manifest.tsv").read_text("utf-8").splitlines()
    return {row["file"]: row for row in csv.DictReader(lines, delimiter="\t")}


def get_data_directory() -> Path:
    """Return the directory of the benchmark files: `SPELLVEC_DATA`, or else one in the cache."""
    return Path(
        os.environ.get("SPELLVEC_DATA") or get_cache_directory() / "benchmarks"
    ).expanduser()


def fetch_file(name: str) -> Path:
    """Return the path of the benchmark file `name`: download it if needed, and verify its hash."""
    entry = read_manifest()[name]
    path = get_data_directory() / name
    if path.is_file():
        if hashlib.sha256(path.read_bytes()).hexdigest() == entry["sha256"]:
            return path
        raise SpellvecError(
            f"{path} does not have the published file's SHA-256 hash. Delete it to download again."
        )
    with translate_import_errors():
        import pooch
    try:
        return Path(pooch.retrieve(entry["url"], entry["sha256"], name, path.parent))
    except (OSError, ValueError) as error:
        cause = "SHA-256 mismatch" if type(error) is ValueError else type(error).__name__
        raise SpellvecError(
            f"Cannot download {entry['url']} to {path} ({cause}). Check the network, or set "
            "SPELLVEC_DATA to a directory that contains the benchmark files."
        ) from None


def _read_rows(name: str, separator: str | None = None) -> list[list[str]]:
    """Split each non-empty line of the benchmark file `name` at `separator`, or at whitespace."""
    lines = fetch_file(name).read_text("utf-8").splitlines()
    return [line.split(separator) for line in lines if line]


def load_similarity_pairs(name: str) -> list[RatedWordPair]:
    """Load the similarity dataset `name` in lowercase. A duplicate pair keeps its last score."""
    match name:
        case "men" | "rw":
            rows = _read_rows(f"{name}.txt")
        case "mturk771" | "ws353":  # as in the paper, MTurk's first pair is read as a header
            rows = _read_rows(f"{name}.csv", ",")[1:]
        case "simlex999":
            rows = [[*row[:2], row[3]] for row in _read_rows("simlex999.txt")[1:]]
        case "usf":
            rows = [[*row[:2], row[7]] for row in _read_rows("simlex999.txt")[1:] if row[8] == "1"]
        case "semsim" | "vissim":  # without the sense-tagged words, such as bat_(animal)
            column = 1 if name == "semsim" else 2
            rows = [
                [*row[0].split("#"), row[column]]
                for row in _read_rows("semsim-vissim.txt", "\t")[1:]
                if "_" not in row[0]
            ]
        case _:
            rows = [row[1:] for row in _read_rows(f"{name}.txt", ";")[1:]]
    scores = {(row[0].strip().lower(), row[1].strip().lower()): float(row[2]) for row in rows}
    return [RatedWordPair(*words, score) for words, score in scores.items()]


def load_concreteness_ratings() -> dict[str, float]:
    """Load the USF concreteness rating of each word."""
    return {word: float(score) for word, score in _read_rows("usf-concreteness.txt", ",")}


def load_feature_norms() -> tuple[list[str], list[str], Ints]:
    """Load McRae's norms: the words, each feature's category, and (features, words) 0/1 labels."""
    rows = _read_rows("mcrae-features.txt", ",")
    words = [word for (word,) in _read_rows("mcrae-words.txt", "\t")]
    return words, [row[1] for row in rows], np.array([row[2:] for row in rows], int)


def load_analogies() -> dict[str, list[list[str]]]:
    """Load Google's semantic and syntactic analogy questions, as four lowercase words each."""
    questions: dict[str, list[list[str]]] = {"semantic": [], "syntactic": []}
    kind = "semantic"
    for row in _read_rows("google-analogies.txt"):
        if row[0] == ":":
            kind = "syntactic" if row[1].startswith("gram") else "semantic"
        else:
            questions[kind].append([word.lower() for word in row])
    return questions


def load_misspellings(name: str) -> list[tuple[str, str]]:
    """Load the distinct lowercase (misspelling, correction) pairs whose misspelling is all a-z."""
    if name == "toefl":  # type M: a misspelling that is not itself a word
        pairs = [
            (row[2], row[4]) for row in _read_rows("toefl-spell.tsv", "\t")[1:] if row[3] == "M"
        ]
    else:
        pairs, correction = [], ""
        for (word,) in _read_rows("wikipedia-misspellings.dat", "\t"):
            if word.startswith("$"):
                correction = word[1:]
            else:
                pairs.append((word, correction))
    ascii_pairs = (pair for pair in pairs if pair[0].isascii() and pair[0].isalpha())
    return sorted({(typo.lower(), word.lower()) for typo, word in ascii_pairs})
