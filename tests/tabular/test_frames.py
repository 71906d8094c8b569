import numpy as np
import pandas
import pyarrow
import pytest

from spellvec import SpellvecError
from spellvec.core.settings.base_settings import CorpusReaderOptions
from spellvec.tabular.frames import unwrap_column
from spellvec.text.parallel_corpus import PAIR_SEPARATOR, read_parallel_corpus

TEXTS = ["one two three", None, "four five"]
COLUMNS = {"id": [1, 2, 3], "Body": TEXTS}


@pytest.mark.parametrize(
    "frame",
    [
        pandas.DataFrame(COLUMNS),
        pandas.DataFrame(COLUMNS).convert_dtypes(),
        pandas.DataFrame({"body": [np.array(["one", "two", "three"]), ["four", "five"]]}),
        [pandas.DataFrame(COLUMNS)[:1], pandas.DataFrame(COLUMNS)[1:]],
        pyarrow.table(COLUMNS),
        COLUMNS,
    ],
    ids=range(6),
)
def test_frame_column_is_read_as_corpus(open_corpus, frame):
    corpus = open_corpus(frame, reader_options=CorpusReaderOptions(column="body"))
    assert corpus.sha256 == open_corpus(list(filter(None, TEXTS))).sha256


@pytest.mark.parametrize(("columns", "column"), [(["Body", "notes"], None), (["Body"], "review")])
def test_frame_without_column_is_rejected(open_corpus, columns, column):
    with pytest.raises(SpellvecError, match=r"Its columns are .*'Body'"):
        open_corpus(
            pandas.DataFrame(COLUMNS).assign(notes="a longer text")[columns],
            reader_options=CorpusReaderOptions(column=column),
        )


def test_unwrap_column_selects_only_column_or_text():
    assert unwrap_column(pandas.DataFrame(TEXTS)) == TEXTS
    assert unwrap_column(pandas.DataFrame({"id": [1, 2, 3], "text": TEXTS})) == TEXTS
    for other in (TEXTS, {"cat": 3}, {"cat": np.ones(2)}, {}, "cat"):
        assert unwrap_column(other) is other


def test_two_columns_are_parallel_text():
    frame = pandas.DataFrame({"en": ["one"], "fr": ["un"]})
    assert list(read_parallel_corpus(frame, CorpusReaderOptions())) == [
        f"one {PAIR_SEPARATOR} un\n"
    ]
