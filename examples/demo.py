"""Train on the docstrings of this Python's standard library, and look up misspelled words."""

import re
import sysconfig
from collections.abc import Iterator
from pathlib import Path

import spellvec

DOCSTRING = re.compile(r'^\s*r?"""(.*?)"""', re.DOTALL | re.MULTILINE)
EXCLUDED_DIRECTORIES = {"site-packages", "dist-packages", "test", "idle_test"}
MISSPELLED = ["dictionery", "excepshun", "direcotry", "sockit", "threds", "intiger"]


def iter_docstrings() -> Iterator[str]:
    """Yield the docstrings of the standard library's source files."""
    library = Path(sysconfig.get_path("stdlib"))
    for entry in sorted(set(library.iterdir()) - {library / name for name in EXCLUDED_DIRECTORIES}):
        for path in sorted(entry.rglob("*.py")) if entry.is_dir() else [entry]:
            parts = path.relative_to(library).parts
            if path.suffix == ".py" and EXCLUDED_DIRECTORIES.isdisjoint(parts):
                yield from DOCSTRING.findall(path.read_text("utf-8", errors="replace"))


if __name__ == "__main__":
    model = spellvec.train(iter_docstrings(), paragraphs=True)
    for word, nearest in zip(MISSPELLED, model.most_similar_batch(MISSPELLED, topn=5), strict=True):
        print(f"{word:>12}  ->  {', '.join(neighbor for neighbor, _ in nearest)}")
