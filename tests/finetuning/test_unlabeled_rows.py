import pandas
import pytest

from spellvec import SpellvecError
from spellvec.core.settings.base_settings import ReaderOptions
from spellvec.finetuning.task import Task
from spellvec.finetuning.unlabeled_rows import get_model_input, open_unlabeled

TASK = Task(kind="classes", columns=["text"], labels=["a", "b"])
PAIRS = Task(kind="classes", columns=["premise", "hypothesis"], labels=["a", "b"])
TAGS = Task(kind="tags", columns=["tokens"], labels=["a", "b"])


@pytest.fixture
def read_texts(tmp_path):
    def write_and_read(name, content, **options):
        (tmp_path / name).write_text(content, "utf-8")
        table, indices = open_unlabeled(tmp_path / name, TASK, ReaderOptions(**options))
        return [get_model_input(table, row, indices, TASK) for row in table.rows]

    return write_and_read


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("a.csv", 'text\none\n""\ntext\n\ntwo\n', ["one", "", "text", "", "two"]),
        ("a.csv", "id,text\n1,\nid,text\n,\n2,two\n", ["", "text", "", "two"]),
        ("a.tsv", 'text\n"one\nmore"\ntwo\n', ["one\nmore", "two"]),
        ("a.jsonl", '{"text": null}\n{"text": "two"}', ["", "two"]),
        ("piped", '[\n {\n  "text": "one"\n }\n]', ["one"]),
        ("piped", "\nid, text\n1, one", ["one"]),
        ("piped", "sep=;\nname;text\nx;one", ["one"]),
        ("a.txt", "name\ttext\nx\tone", ["one"]),
    ],
    ids=range(8),
)
def test_each_row_of_a_table_gets_a_label(read_texts, name, content, texts):
    assert read_texts(name, content) == texts


@pytest.mark.parametrize(
    ("name", "first_line"),
    [("a.txt", "Ring, text, write"), ("piped", "Ring, text, or drop in"), ("a.txt", "Sure; text")],
)
def test_prose_is_not_parsed_as_a_header(read_texts, name, first_line):
    assert read_texts(name, f"{first_line}\n\nYes, no, maybe") == [first_line, "", "Yes, no, maybe"]


def test_a_row_without_the_text_key_raises(read_texts):
    with pytest.raises(SpellvecError, match="line 3 has no text: its keys are"):
        read_texts("a.jsonl", '{"text": "one"}\n\n{"message": "two"}')


def test_a_header_without_a_text_column_raises(read_texts):
    with pytest.raises(SpellvecError, match="Choose one with `text`"):
        read_texts("piped", "id,remark\n1,one")


def test_in_memory_rows_are_read_by_column_name():
    frame = pandas.DataFrame({"hypothesis": ["h"], "id": [1], "premise": ["p"]})
    for data in (frame, frame.to_dict("list"), frame.to_dict("records")):
        assert PAIRS.parse_rows(data) == [("p", "h")]
    assert TASK.parse_rows(frame[["premise"]]) == [("p",)]
    assert TAGS.parse_rows(pandas.DataFrame({"tokens": [["a", "b"], "c d"]})) == [
        (["a", "b"],),
        (["c", "d"],),
    ]
    for task, data in ((TASK, frame), (TASK, [{"body": "x"}]), (PAIRS, frame[["premise", "id"]])):
        with pytest.raises(SpellvecError, match="Rename"):
            task.parse_rows(data)
