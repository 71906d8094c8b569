"""Each page's examples run as they are written, in order, on tiny files and for two steps."""

import ast
import itertools
import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from xopen import xopen

from spellvec.evaluation import datasets
from spellvec.training.loop import Run

ROOT = Path(__file__).parents[1]
BENCHMARK_PAGES = ("benchmarks.md", "paper.md")  # their commands take hours
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```", re.M | re.S)
OUTPUT_FLAGS = ("-o", "--save-targets")
RESULT_COMMENT = re.compile(r"\s+# (\[.*\])$", re.M)


def round_floats(value):
    if isinstance(value, list | tuple):
        return list(map(round_floats, value))
    return round(value, 2) if isinstance(value, float) else value


def run_python_example(example, namespace):
    """Run each statement. An expression that a commented list follows must equal that list."""
    for statement in ast.parse(example).body:
        source = ast.get_source_segment(example, statement)
        comment = RESULT_COMMENT.match(example, example.index(source) + len(source))
        if comment:
            expected = ast.literal_eval(comment[1])
            assert round_floats(eval(source, namespace)) == round_floats(expected), source
        else:
            exec(source, namespace)


def iter_examples(page):
    """Yield (language, example, expected output): Python by the block, commands by the line."""
    for language, block in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            yield language, block, None
        elif block.startswith("$ "):
            yield language, *block[2:].split("\n", 1)
        else:
            yield from ((language, line, None) for line in block.splitlines())


@pytest.fixture
def file_factories(
    lines, sentences, topics, character_directory, table_model, subword_model, language_directory
):
    """Map each input file of the manual to a function that creates it."""

    def add_typos(rows):
        """Misspell one word in a few rows, so that `variants` has something to list."""
        return [row.replace("orchestra", "orchetsra") for row in rows[:30]] + rows[30:]

    def make_line_writer(rows):
        def write(name):
            with xopen(name, "w", encoding="utf-8") as file:
                file.writelines(f"{row}\n" for row in rows)

        return write

    def make_table_writer(header, separator):
        rows = (f"{line}{separator}{len(line) % 2}" for line in lines[:60])
        return make_line_writer([header, *rows])

    def make_copier(get_directory):
        return lambda name: shutil.copytree(get_directory(), name)

    def write_text_directory(name):
        Path(name).mkdir()
        make_line_writer(add_typos(lines))(Path(name, "topics.txt"))

    def write_glove(name):
        table_model.save(name, "glove")

    def write_prepared_sets(name):
        Path(name).mkdir()
        rated = {"left": lines[:9], "right": words[:9], "scores": list(range(9))}
        make_line_writer([json.dumps(rated)])(Path(name, "rated.json"))

    words = [*topics[0], *topics[1]]
    bert = make_copier(lambda: language_directory("bert"))
    pairs = enumerate(zip(*topics[:2], strict=True))
    return {
        **dict.fromkeys(
            ["corpus.txt", "corpus.txt.xz", "train.en", "train.de"],
            make_line_writer(add_typos(sentences)),
        ),
        **dict.fromkeys(["test.txt", "texts.txt", "reviews.txt"], make_line_writer(sentences[:20])),
        **dict.fromkeys(["my-texts/", "new-texts/", "corpus/"], write_text_directory),
        **dict.fromkeys(["glove.txt", "glove.6B.300d.txt"], write_glove),
        **dict.fromkeys(["my-table", "en_core_web_lg"], table_model.save),
        **dict.fromkeys(["train.tsv", "dev.tsv"], make_table_writer("sentence\tlabel", "\t")),
        "google-bert/bert-base-uncased": bert,
        "sentence-transformers/all-mpnet-base-v2": bert,
        "my-bert": bert,
        "my-gpt": make_copier(lambda: language_directory("gpt")),
        "my-model": make_copier(lambda: character_directory),
        "old/config.json": lambda name: table_model.save(Path(name).parent),
        "cc.fr.300.bin.gz": lambda name: subword_model.save(name, "fasttext-bin"),
        "tickets.csv": make_table_writer("body,priority", ","),
        "words.txt": make_line_writer(topics[0]),
        "orders.csv": make_table_writer("name,quantity", ","),
        "products.csv": make_table_writer("title,stock", ","),
        **dict.fromkeys(
            ["pairs.tsv", "held-out.tsv"], make_line_writer(["tigre\ttiger", "pianno\tpiano"])
        ),
        "ratings.csv": make_line_writer(
            [f"{first},{second},{score}" for score, (first, second) in pairs]
        ),
        "similar.csv": make_line_writer(
            ["text1,text2,score", *map("{},{},{}".format, lines, words, range(9), strict=False)]
        ),
        "known-matches.csv": make_line_writer(
            ["query,match", *map("{},{}".format, words[:9], lines, strict=False)]
        ),
        "customers.csv": make_line_writer(["name,city", "Ann Lee,Boston", "Wei Chen,Austin"]),
        "signups.csv": make_line_writer(["name,town", "Anne Lee,Boston", "Uma Roy,Denver"]),
        "known-pairs.csv": make_line_writer(["row,match_row", "1,1"]),
        "my-sets/": write_prepared_sets,
        "reviews.csv": make_table_writer("text,label", ","),
        "train.csv": make_table_writer("review,stars", ","),
    }


@pytest.fixture
def benchmark_files(request, monkeypatch):
    """A page is skipped from its first use of them, if they are not here."""
    fetch = datasets.fetch_file

    def fetch_local(name):
        directory = request.getfixturevalue("test_data") / "data" / "downloads"
        monkeypatch.setenv("SPELLVEC_DATA", str(directory))
        return fetch(name)

    monkeypatch.setattr(datasets, "fetch_file", fetch_local)


@pytest.mark.usefixtures("benchmark_files")
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page.name not in BENCHMARK_PAGES and any(iter_examples(page))],
    ids=lambda page: page.name,
)
def test_the_examples_run(page, file_factories, character_directory, cli, tmp_path, monkeypatch):
    train = Run.train

    def train_two_steps(run, name, stage):
        stage.steps = min(stage.steps, 2)
        train(run, name, stage)

    monkeypatch.chdir(tmp_path)
    namespace = {}
    exec("import spellvec", namespace)
    for language, example, expected_output in iter_examples(page):
        input_names = re.findall(r'(?<=[ "])(?<!-o )(?<!output=")[\w./-]+', example)
        for name in file_factories.keys() & input_names:
            if not Path(name).exists():
                file_factories[name](name)
        with monkeypatch.context() as patch:
            patch.setattr(Run, "train", train_two_steps)
            if language == "python":
                run_python_example(example, namespace)
                continue
            words = shlex.split(example.replace("--init en", "--init tiny"), comments=True)
            if words[0] in ("pip", "make"):
                continue
            if "tiny" in words:
                Path("tiny").symlink_to(character_directory)
            stdin = words[1] if words[0] == "echo" else None
            result = cli(*words[words.index("spellvec") + 1 :], input=stdin)
        assert result.exit_code == 0, (example, result.output)
        outputs = [path for flag, path in itertools.pairwise(words) if flag in OUTPUT_FLAGS]
        if "convert" in words:
            outputs.append(words[words.index("convert") + 2])
        if expected_output is not None:
            assert result.stdout == expected_output, example
        elif outputs:
            assert all(Path(path).stat().st_size for path in outputs), example
        else:
            assert result.stdout.strip(), example


@pytest.mark.parametrize(
    "page",
    [*PAGES, ROOT / "CONTRIBUTING.md", ROOT / "src/spellvec/models/README.md"],
    ids=lambda page: page.name,
)
def test_links_and_scripts_exist(page):
    text = page.read_text("utf-8")
    for path, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", BLOCK.sub("", text)):
        target = page.parent / path if path else page
        headings = re.findall("^#+ (.*)", target.read_text("utf-8", "replace"), re.M)
        anchors = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings]
        assert not anchor or anchor in anchors, f"{path}#{anchor}"
    for script in re.findall(r"\b(?:benchmarks|recipes|tests)/[\w/]+(?:\.\w+)?", text):
        assert (ROOT / script).exists(), script


def test_the_speed_benchmark_prints_a_row(test_data, tmp_path, monkeypatch):
    monkeypatch.setenv("SPELLVEC_DATA", str(test_data / "data" / "downloads"))
    corpus = test_data / "data" / "corpora" / "en-captions.txt.xz"
    command = [sys.executable, ROOT / "benchmarks" / "speed", corpus, "--work", tmp_path]
    command += ["--sizes", "small", "--rows", "read glove"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert re.search(r"^\| read glove \| small \| gensim \| [\d.]+ / [\d.]+ \|", printed, re.M)
