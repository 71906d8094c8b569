"""A MkDocs hook that gives the site the repository's layout, so that links work in both."""

from pathlib import Path

from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
PAGE_GLOBS = ["*.md", "docs/*", "src/spellvec/models/README.md"]
LINKED_GLOBS = ["LICENSE", "benchmarks/texts.py", "benchmarks/speed/rows.toml", "recipes/*.tsv"]
LINKED_GLOBS += ["src/spellvec/evaluation/manifest.tsv", "tests/extending/toy_*.py"]


def on_files(files, config):
    """Replace the `files` from `docs_dir` by the pages and linked files, relative to `ROOT`."""
    paths = (p.relative_to(ROOT) for glob in PAGE_GLOBS + LINKED_GLOBS for p in ROOT.glob(glob))
    pages = [File(str(p), str(ROOT), config.site_dir, config.use_directory_urls) for p in paths]
    return Files([*pages, *(file for file in files if file.src_dir != config.docs_dir)])
