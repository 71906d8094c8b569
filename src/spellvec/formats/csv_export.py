"""Export of vectors as CSV, and as the two TSV files of the TensorFlow Embedding Projector."""

import re
from collections.abc import Iterator
from pathlib import Path

from spellvec.core.arrays import iter_slices
from spellvec.errors import SpellvecError
from spellvec.formats.vector_rows import validate_has_words, warn_if_unseen_words_lost
from spellvec.formats.vector_text import format_numbers
from spellvec.io.atomic_write import open_output_file, validate_output_file
from spellvec.models.word_vectors import WordVectors
from spellvec.tabular.writer import escape_formula


def write_csv(model: WordVectors, path: Path, *, overwrite: bool) -> None:
    """Write the columns word, d1, d2 and so on. Words that look like formulas are escaped."""
    with open_output_file(path, overwrite=overwrite) as file:
        file.write(",".join(["word", *(f"d{n + 1}" for n in range(model.dim))]).encode() + b"\n")
        for word, numbers in zip(model.words, _iter_formatted_vectors(model, b","), strict=True):
            cell = escape_formula(word, in_csv=True).replace('"', '""')
            file.write(b'"%b",%b\n' % (cell.encode("utf-8", "backslashreplace"), numbers))


def write_projector(model: WordVectors, directory: Path, *, overwrite: bool) -> None:
    """Write vectors.tsv and metadata.tsv in `directory`."""
    if directory.exists() and not directory.is_dir():
        raise SpellvecError(f"{directory} is a file. Give a directory for the projector's files.")
    validate_output_file(metadata_path := directory / "metadata.tsv", overwrite=overwrite)
    with open_output_file(directory / "vectors.tsv", overwrite=overwrite) as file:
        file.writelines(numbers + b"\n" for numbers in _iter_formatted_vectors(model, b"\t"))
    # The projector skips blank lines, which would shift all later labels.
    rows = [escape_formula(re.sub(r"\s+", " ", word).strip() or "_") for word in model.words]
    if model.counts is not None:  # it expects a header only if there are several columns
        rows = ["word\tcount", *map("{}\t{}".format, rows, model.counts.tolist(), strict=True)]
    with open_output_file(metadata_path, overwrite=overwrite) as file:
        file.write("\n".join([*rows, ""]).encode("utf-8", "backslashreplace"))


def _iter_formatted_vectors(model: WordVectors, delimiter: bytes) -> Iterator[bytes]:
    """Yield the vector of each known word as numbers joined by `delimiter`."""
    validate_has_words(model)
    warn_if_unseen_words_lost(model)
    for batch in iter_slices(len(model)):
        yield from (row.replace(b" ", delimiter) for row in format_numbers(model.vectors[batch]))
