import gzip
import unicodedata

import numpy as np
import pytest
import xopen

from spellvec import SpellvecError
from spellvec.core.settings.base_settings import CorpusReaderOptions
from spellvec.text import corpus_sources, token_indexer
from spellvec.text.token_indexer import LINE_END
from spellvec.training.compiled_pretokens import CompiledPretokenIndexer
from spellvec.training.static.shard_sampler import validate_has_context

TEXT = "L'été est là\nle café d'en face\nun deux trois\n"


def read_corpus_lines(corpus):
    words = [*corpus.words, "\n"]
    text = " ".join(words[index] for index in corpus.tokens.read(0, corpus.tokens.size))
    return [line.strip() for line in text.split("\n")[:-1]]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("crlf.txt", TEXT.replace("\n", "\r\n")),
        ("cr.txt", TEXT.replace("\n", "\r")),
        ("separators.txt", TEXT.replace("\n", "\u2028")),
        ("bom.txt", "\ufeff" + TEXT),
        ("curly.txt", TEXT.replace("'", "’")),
        ("decomposed.txt", unicodedata.normalize("NFD", TEXT)),
        ("spacing.txt", TEXT.replace("\n", " \n\n").replace(" ", "\u00a0").rstrip()),
        *((f"text.{suffix}", TEXT) for suffix in ("gz", "bz2", "xz", "zst")),
    ],
)
def test_file_variants_give_same_corpus(tmp_path, open_corpus, name, text):
    with xopen.xopen(tmp_path / name, "wb", threads=0) as file:
        file.write(text.encode())
    path = (tmp_path / name).rename(tmp_path / "no-extension")
    assert open_corpus(path).sha256 == open_corpus([TEXT]).sha256


def test_iterable_may_mix_texts_and_token_lists(open_corpus):
    corpus = open_corpus(iter(["A b", ["New York", "B", ""], "c\nd"]))
    assert read_corpus_lines(corpus) == ["a b", "new york b", "c", "d"]
    assert corpus.words[0] == "b"
    assert "new york" in corpus.words


def test_files_are_sorted_and_each_ends_a_line(tmp_path, open_corpus):
    (tmp_path / "sub").mkdir()
    for name, text in {
        "b.txt": "c d",
        "a.txt": "a b",
        "sub/c": "e",
        ".hidden": "x",
        "empty": "",
    }.items():
        (tmp_path / name).write_text(text)
    assert read_corpus_lines(open_corpus(tmp_path)) == ["a b", "c d", "e"]
    paths = [str(tmp_path / name) for name in ("sub", "b.txt", "a.txt")]
    assert read_corpus_lines(open_corpus(paths)) == ["a b", "c d", "e"]


@pytest.mark.parametrize("size", [1, 2, 3, 7, 1000])
def test_paragraphs_are_independent_of_chunk_size(monkeypatch, open_corpus, size):
    monkeypatch.setattr(corpus_sources, "CHUNK_CHARACTERS", size)
    text = "An exam-\nple of Jean-\n  Paul's wrap\u00ad\nped\ntext.\n \n\nA 3-\nway - \nsplit"
    corpus = open_corpus([text], reader_options=CorpusReaderOptions(paragraphs=True))
    assert read_corpus_lines(corpus) == ["an example of jean-paul 's wrapped text", "a 3-way split"]


def test_line_longer_than_chunk_keeps_all_words(monkeypatch, tmp_path, open_corpus):
    monkeypatch.setattr(corpus_sources, "CHUNK_CHARACTERS", 1000)
    monkeypatch.setattr(token_indexer, "MAX_CACHED_PRETOKENS", 600)
    words = [f"é{index % 997}" for index in range(20_000)]
    (tmp_path / "line.txt").write_text(" ".join(words), "utf-8")
    corpus = open_corpus(tmp_path / "line.txt", pretoken_indexer_class=CompiledPretokenIndexer)
    assert read_corpus_lines(corpus) == [" ".join(words)]
    token_ids = corpus.read_pages(np.arange(corpus.page_count))
    assert corpus.page_count > 10
    assert [corpus.words[index] for index in token_ids if index != LINE_END] == words


def test_pages_end_at_line_ends(open_corpus, lines):
    corpus = open_corpus(lines)
    assert corpus.page_count > 10
    assert all(
        corpus.tokens.read(offset - 1, offset) == LINE_END for offset in corpus.page_offsets[1:]
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"a\x00b\x01", "binary"),
        (TEXT.encode("cp1252"), "`encoding="),
        (TEXT.encode("utf-16-le"), "`encoding="),
        (gzip.compress(TEXT.encode() * 9, mtime=0)[:-12], "cut short"),
        (b"one two", "Too few words"),
    ],
)
def test_invalid_file_error_states_cause(tmp_path, open_corpus, content, message):
    (tmp_path / "bad").write_bytes(content)
    with pytest.raises(SpellvecError, match=message):
        open_corpus(tmp_path / "bad")


@pytest.mark.parametrize(
    ("file_encoding", "encoding"),
    [
        ("utf-16", "utf-8"),
        ("utf-16", "utf-16"),
        ("utf-16-be", "utf-16-be"),
        ("cp1252", "cp1252"),
        ("utf-32", "utf-32"),
    ],
)
def test_named_encoding_gives_same_corpus(tmp_path, open_corpus, file_encoding, encoding):
    (tmp_path / "saved").write_text(TEXT.replace("'", "’"), file_encoding, newline="\r\n")
    corpus = open_corpus(tmp_path / "saved", reader_options=CorpusReaderOptions(encoding=encoding))
    assert corpus.sha256 == open_corpus([TEXT]).sha256


def test_wrong_encoding_is_rejected(tmp_path, open_corpus):
    (tmp_path / "modern").write_text(TEXT, "utf-8")
    with pytest.raises(SpellvecError, match="would garble"):
        open_corpus(tmp_path / "modern", reader_options=CorpusReaderOptions(encoding="cp1252"))
    (tmp_path / "legacy").write_text(TEXT * 50, "cp1252")
    with pytest.raises(SpellvecError, match="`encoding="):
        open_corpus(tmp_path / "legacy", reader_options=CorpusReaderOptions(skip_invalid=True))


def test_skip_invalid_tolerates_few_invalid_bytes(tmp_path, open_corpus):
    (tmp_path / "corrupt").write_bytes(TEXT.encode() * 9 + b"\xff\x00" + TEXT.encode())
    with pytest.raises(SpellvecError, match="`skip_invalid=True`"):
        open_corpus(tmp_path / "corrupt")
    with pytest.warns(UserWarning, match="skipped 2 invalid"):
        corpus = open_corpus(
            tmp_path / "corrupt", reader_options=CorpusReaderOptions(skip_invalid=True)
        )
    assert corpus.sha256 == open_corpus([TEXT * 10]).sha256


def test_overlong_pretoken_is_rejected(monkeypatch, open_corpus):
    monkeypatch.setattr(corpus_sources, "CHUNK_CHARACTERS", 100)
    monkeypatch.setattr(corpus_sources, "MAX_PRETOKEN_LENGTH", 1000)
    with pytest.raises(SpellvecError, match="without a space"):
        open_corpus([TEXT + "x" * 2000])


def test_evicted_word_ids_are_not_misattributed(monkeypatch, open_corpus):
    monkeypatch.setattr(corpus_sources, "CHUNK_CHARACTERS", 200)
    common = "a b c d e"
    text = [f"{common} once{line}" + " late" * (line >= 300) for line in range(400)]
    expected = read_corpus_lines(open_corpus(iter(text), min_count=5))
    monkeypatch.setattr("spellvec.text.word_counts.MAX_COUNTED_WORDS", 40)
    with pytest.warns(UserWarning, match="over 40 distinct"):
        assert read_corpus_lines(open_corpus(iter(text), min_count=5)) == expected


def test_merge_rare_maps_rare_words_to_unknown_token(open_corpus):
    corpus = open_corpus(["a b c d e x", "a b c d e y"], min_count=2, merge_rare=True)
    assert read_corpus_lines(corpus) == ["a b c d e <unk>"] * 2
    assert corpus.token_count == 12


@pytest.mark.parametrize("text", [TEXT * 5, TEXT.replace("\n", " "), "one"])
def test_partitions_contain_each_word_once(text):
    partitions = [
        list(corpus_sources.partition_chunks([text, text, ["split", "words"]], rank, 3))
        for rank in range(3)
    ]
    words = [
        word
        for partition in partitions
        for chunk in partition
        for word in (chunk.split() if isinstance(chunk, str) else chunk)
    ]
    assert sorted(words) == sorted([*text.split() * 2, "split", "words"])


def test_missing_path_and_invalid_item_are_rejected(corpus_file, open_corpus):
    with pytest.raises(SpellvecError, match=r"corpsu\.txt does not exist"):
        open_corpus([str(corpus_file), "corpsu.txt"])
    with pytest.raises(SpellvecError, match=r"1\.5, of type float"):
        open_corpus(["some text", 1.5])


@pytest.mark.parametrize("text", [TEXT, "a b c d e " * 600, "a/b c/d e " * 600, "~" + TEXT])
def test_string_that_cannot_be_path_is_text(open_corpus, text):
    assert open_corpus(text).sha256 == open_corpus(iter([text])).sha256


def test_short_string_is_path(open_corpus):
    with pytest.raises(SpellvecError, match=r"does not exist.*texts go in a list"):
        open_corpus("one two three four five")


def test_integer_tokens_become_decimal_strings(open_corpus):
    corpus = open_corpus([[10, -2, "x"], np.array([10, 3, 4], np.uint8)])
    assert read_corpus_lines(corpus) == ["10 -2 x", "10 3 4"]
    for token in (1.5, True, None):
        with pytest.raises(SpellvecError, match="a string or an integer"):
            open_corpus([[1, token]])


def test_word_list_with_few_phrases_has_no_context(open_corpus):
    words = list("abcdef") * 500
    with pytest.raises(SpellvecError, match=r"Almost no word .* 30 of 3,030"):
        validate_has_context(open_corpus(iter(words + ["a b c"] * 10)))
    validate_has_context(open_corpus(iter(words + ["a b c"] * 200)))


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst"])
def test_corrupt_archive_is_reported_without_xopen_internals(
    tmp_path, open_corpus, monkeypatch, suffix
):
    path = tmp_path / f"text.{suffix}"
    with xopen.xopen(path, "wb", threads=0) as file:
        file.write(TEXT.encode() * 50)
    content = path.read_bytes()
    path.write_bytes(content[:6] + b"\xff" * 16 + content[22:])
    monkeypatch.delattr(xopen, "isal_zlib", raising=False)
    with pytest.raises(SpellvecError, match="cut short or damaged"):
        open_corpus(path)


def test_mutually_linked_directories_are_read_once(tmp_path):
    for name, other in ("ab", "ba"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "text.txt").write_text(name)
        (tmp_path / name / "link").symlink_to(tmp_path / other)
    for root in (tmp_path, tmp_path / "a"):
        assert sorted(path.read_text() for path in corpus_sources.list_files([root])) == ["a", "b"]
