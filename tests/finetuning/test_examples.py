import json

import pytest

from spellvec import SpellvecError
from spellvec.core.settings.finetune_settings import FinetuneSettings
from spellvec.finetuning.examples import read_examples, read_held_out


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, **options):
        (tmp_path / "rows").write_text(content, "utf-8")
        return read_examples(tmp_path / "rows", FinetuneSettings(**options))

    return write_and_read


@pytest.mark.parametrize(
    "content",
    [
        "sentence\tlabel\ngood\t1\nbad\t0\n",
        "Label,idx,Text\n1.0,7,good\n0.0,8, bad \n",
        '{"text": "good", "label": 1}\n{"label": "0", "text": "bad"}',
    ],
)
def test_columns_are_found_by_name(read, content):
    task, examples = read(content)
    assert (task.kind, task.labels) == ("classes", ["0", "1"])
    assert list(examples) == [(("good",), "1"), (("bad",), "0")]


@pytest.mark.parametrize(
    ("content", "kind", "first"),
    [
        (
            'tokens\ttags\n" Hi "\tP X P\nSo what\tX X\n',
            "tags",
            ((['"', "Hi", '"'],), ["P", "X", "P"]),
        ),
        ('text\tlabel\n"a ""b"""\tx\nc\ty\n', "classes", (('a "b"',), "x")),
        ('"text"\t"label"\n"a"\t"x"\n"c"\t"y"\n', "classes", (("a",), "x")),
        ("text;score\na;2,5\nb;3\n", "scores", (("a",), 2.5)),
        (
            "tokens\tupos\nIt rains\tPRON VERB\nSo what\tADV PRON\n",
            "tags",
            ((["It", "rains"],), ["PRON", "VERB"]),
        ),
        ("question\tsentence\tlabel\nq\ts\tyes\nr\tt\tno\n", "classes", (("q", "s"), "yes")),
        (
            "text,label\nso good,very good\nnot at all good,very bad\nno,very bad",
            "classes",
            (("so good",), "very good"),
        ),
    ],
)
def test_the_labels_imply_the_task(read, content, kind, first):
    task, examples = read(content)
    assert (task.kind, next(iter(examples))) == (kind, first)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("remark,stars\na,1\nb,2\n", "are 'remark', 'stars'. Choose one with `text`"),
        ("good\t1\nbad\t0\n", "row of column names"),
        ("text,label\n", "no rows"),
        ("text,label\na,1\nb,\n", "line 3 has '' for its label"),
        ("text,label\na,1\nb,1\n", "same label"),
        ("text,label\na,Good\nb,good\n", "both 'Good' and 'good'"),
        ("text,label\na,1.5\nb,2\nc,high\n", "line 4 has 'high'"),
        ("tokens\ttags\na b\tX Y\nc d\tX X\ne f g\tX Y\n", "line 4 has 3 words and 2 tags"),
        ('{"text": "a", "label": 1}\n{"label": 0}', "line 2 has no text"),
    ],
)
def test_invalid_files_raise_with_the_cause(read, content, message):
    with pytest.raises(SpellvecError, match=message):
        read(content)


def format_table(*labels, header="text\tlabel", text="row number {}"):
    separator = "\t" if "\t" in header else ";"
    rows = (f"{text.format(number)}{separator}{label}" for number, label in enumerate(labels))
    return "\n".join([header, *rows])


def format_json_lines(*rows):
    return "\n".join(json.dumps({"text": text, "label": label}) for text, label in rows)


def get_labels(task_and_examples):
    return [example.label for example in task_and_examples[1]]


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (format_table(*["Garden Tools", "Pet Food"] * 3, text="item {}"), "classes"),
        (
            format_table(*["Pet Toys", "Pet Food"] * 3, text="item {}") + "\nx y z\tPet Food",
            "classes",
        ),
        (format_table("O O B-LOC", "B-PER O O"), "tags"),
        (format_table("DET NOUN", "PRON VERB", header="tokens\tlabel", text="item {}"), "tags"),
        (format_table(*range(40), *range(40)), "classes"),
        (format_table("0.5", "1.25", "3"), "scores"),
        (format_table("3.800", "5.000", "1.250"), "scores"),
        (format_json_lines(("a b", ["x"]), ("c", ["y"])), "classes"),
    ],
    ids=range(8),
)
def test_the_task_is_inferred_from_unambiguous_labels(read, content, kind):
    assert read(content)[0].kind == kind


@pytest.mark.parametrize(
    "content",
    [
        format_table(*["Pet Toys", "Pet Food"] * 3, text="item {}"),
        format_table(*["DET NOUN", "PRON VERB"] * 3, text="item {}"),
        format_table("4.2", "4.20", "5.1"),
        format_table("4.9", "4.10", "5.1"),
        format_table("01.1", "02.3"),
        format_table("4.1", "4.2", header="text\tcategory"),
        format_table("730", "48,250", "2,000"),
        format_table("730", "48.250", "2.000"),
        format_table("48.250", "2.000", header="text;label"),
        format_table(*range(150, 900, 25)),
        format_table("7", "007"),
        format_table("$4.50", "$12"),
        format_table("1", "2", "1,2"),
        format_table("red", "blue", "red|blue"),
    ],
    ids=range(14),
)
def test_ambiguous_labels_raise_and_name_the_task_option(read, content):
    with pytest.raises(SpellvecError, match="`task='"):
        read(content)
    expected = [line.replace(";", "\t").split("\t")[1] for line in content.split("\n")[1:]]
    assert get_labels(read(content, task="classes")) == expected


@pytest.mark.parametrize(
    ("labels", "options", "scores"),
    [
        (["48,250", "730"], {"task": "scores", "decimal": "point"}, [48250, 730]),
        (["48,250", "730"], {"task": "scores", "decimal": "comma"}, [48.25, 730]),
        (["48,250", "7.5", "1,000,000"], {}, [48250, 7.5, 1e6]),
        (["48.250", "7,5", "1\u00a0234,5"], {}, [48250, 7.5, 1234.5]),
        (["−0.5", "２.５", "1e-2"], {}, [-0.5, 2.5, 0.01]),
    ],
)
def test_a_score_keeps_its_value(read, labels, options, scores):
    assert get_labels(read(format_table(*labels), **options)) == scores


def test_an_ambiguous_score_raises_and_names_the_decimal_option(read):
    with pytest.raises(SpellvecError, match=r"line 2 .* 48250 or 48\.25\. .* `decimal="):
        read(format_table("48,250", "730"), task="scores")
    assert get_labels(read(format_json_lines(("a", 1.125), ("b", 2)))) == [1.125, 2]


def test_json_labels_are_kept_as_typed(read):
    codes = '{"text": "a", "label": 3.1}\n{"text": "b", "label": 3.10}'
    assert get_labels(read(codes, task="classes")) == ["3.1", "3.10"]
    assert get_labels(read(format_json_lines(("a", True), ("b", False)))) == ["true", "false"]


def test_an_integer_and_its_float_form_are_one_class(read, tmp_path):
    assert get_labels(read(format_table("1", "1.0", "other"))) == ["1", "1", "other"]
    task, _ = read(format_table("1.0", "2.0"), task="classes")
    (tmp_path / "valid").write_text(format_table("2", "1"))
    held_out = read_held_out(tmp_path / "valid", task, FinetuneSettings(task="classes"))
    assert [example.label for example in held_out] == ["2.0", "1.0"]


def test_labels_are_unicode_normalized(read):
    assert read(format_table("thé", "the\u0301", "eau"))[0].labels == ["eau", "thé"]


@pytest.mark.parametrize("mark", ["null", "NULL", "n/a", "N/A", "None", "NA", "<NA>", "-", "NaN"])
def test_missing_value_markers_raise_unless_task_is_classes(read, mark):
    with pytest.raises(SpellvecError, match=r"line 4 .* `task='classes'`"):
        read(format_table("up", "down", mark))
    assert get_labels(read(format_table("up", "down", mark), task="classes"))[2] == mark


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            format_table("['O', 'O', 'B-X']", "['O', 'O', 'O']"),
            "line 2 .* Python list written as text",
        ),
        (format_table("['O' 'O' 'B-X']", "['O' 'O' 'O']"), "Python list written as text"),
        (format_table("[0, 0, 3]", "[0, 1, 2]"), "Python list written as text"),
        ("tokens\ttags\n['a', 'b']\tX X\n['c', 'd']\tY Y", "Python list written as text"),
        ("__label__a some, text\nmore", "line 2 lacks a label"),
        (
            format_json_lines(("a", [1, 0]), ("b", [0, 1]), ("c", [1, 1])),
            "line 1 .* binary indicator vector",
        ),
        (format_json_lines(("a b", ["x", "z"]), ("c d", ["x", "y"])), "`task='tags'`"),
        (format_json_lines(("a b c", ["X", None, "X"])), "line 1 has a missing value"),
        (format_table("O O", "O O O O", "O B-X"), "line 2 has 3 words and 2 tags"),
        (format_table("up", "down", "up."), "both 'up' and 'up.'"),
        (format_table("1.5", "2") + "\nTotal\t3.50", "line 4 .* totals"),
        (format_table("up", "down", text=""), "'text' .* is empty on every row"),
    ],
    ids=range(12),
)
def test_errors_name_the_actual_cause(read, content, message):
    with pytest.raises(SpellvecError, match=message):
        read(content)


def test_a_repeated_header_is_dropped(read):
    assert get_labels(read(format_table("a", "b") + "\n\t\n" + format_table("b", "a"))) == list(
        "abba"
    )


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("__label__b __label__a one, two\n\nthree __label__a\r\n", {}),
        (format_json_lines(("one, two", ["b", "a", "b"]), ("three", ["a"])), {}),
        ("text\tlabels\none, two\tb | a\nthree\ta", {"task": "multilabel"}),
        ("text\tlabels\none, two\tb a\nthree\ta", {"task": "multilabel"}),
    ],
    ids=["fastText", "lists", "bars", "spaces"],
)
def test_multilabel_formats_are_parsed(read, content, options):
    task, examples = read(content, **options)
    assert (task.kind, task.labels) == ("multilabel", ["a", "b"])
    assert list(examples) == [(("one, two",), ("a", "b")), (("three",), ("a",))]


def test_fasttext_labels_are_always_classes(read):
    task, examples = read("__label__1.10 one\n__label__1.1\ttwo\n__label__NA three")
    assert (task.kind, examples.labels) == ("classes", ["1.10", "1.1", "NA"])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"text": ["a", "b"], "label": ["x"]}, "'text' has 2 and 'label' has 1 rows"),
        ({"text": "ab", "label": ["x", "y"]}, "Give a list"),
        ({"note": ["a", "b"], "label": ["x", "y"]}, "'note', 'label'. Choose one with `text`"),
        ({"text": ["a", "b", "c"], "label": ["x", None, "y"]}, "Row 1 of the data"),
        ({"text": ["a", "b", "c"], "label": [1, float("nan"), 0]}, "Row 1 of the data"),
        (["a", "b"], "a data frame, or columns"),
    ],
    ids=range(6),
)
def test_invalid_in_memory_data_raises_with_the_cause(data, message):
    with pytest.raises(SpellvecError, match=message):
        read_examples(data, FinetuneSettings())


def test_bracket_tokens_are_not_a_list_literal(read):
    task, examples = read("tokens\ttags\n[ 2 ]\tPUNCT NUM PUNCT\nsee it\tVERB PRON\n")[:2]
    assert task.kind == "tags"
    assert next(iter(examples)) == ((["[", "2", "]"],), ["PUNCT", "NUM", "PUNCT"])


@pytest.mark.parametrize(
    ("header", "candidates"),
    [
        ("text,score,intent", "'score' and 'intent'"),
        ("sentence,tokens,label", "'sentence' and 'tokens'"),
    ],
)
def test_ambiguous_columns_raise(read, header, candidates):
    with pytest.raises(SpellvecError, match=candidates):
        read(f"{header}\nlate,1,post\nbroken,2,repair\n")


def test_selected_columns_are_logged(tmp_path):
    (tmp_path / "rows.csv").write_text("Text,score,Label\nlate,1,post\nbroken,2,repair\n")
    messages = []
    read_examples(tmp_path / "rows.csv", FinetuneSettings(), messages.append)
    assert messages == ["columns: texts from 'Text', labels from 'Label'"]


@pytest.mark.parametrize("codes", [["510.2", "823.9"], ["1.1", "1.2", "2.1"], ["2020.1", "2020.2"]])
def test_repeated_decimal_codes_need_task(read, codes):
    with pytest.raises(SpellvecError, match="repeat, as codes do"):
        read(format_table(*codes * 3))
    assert read(format_table(*codes * 3), task="classes")[0].labels == codes


@pytest.mark.parametrize(
    "values", [[0.5, 2, 4.5], [n / 5 for n in range(26)], [n / 2 for n in range(100)]]
)
def test_repeated_ratings_are_scores(read, values):
    assert read(format_table(*values * 3))[0].kind == "scores"


@pytest.mark.parametrize("mark", [",", ";", "|", ":", "."])
def test_a_fasttext_label_joined_to_its_text_raises(read, mark):
    rows = [("rain", "wet day"), ("rain", "grey sky"), ("sun", "hot day"), ("sun", "blue sky")]
    with pytest.raises(SpellvecError, match=r"line 1 has the label 'rain.wet'"):
        read("\n".join(f"__label__{label}{mark}{text}" for label, text in rows))


def test_hierarchical_fasttext_labels_are_classes(read):
    labels = ["LOC:city", "LOC:state", "NUM:date", "NUM:money"]
    assert (
        read("\n".join(f"__label__{label} which one" for label in labels * 2))[0].labels == labels
    )
