import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

import spellvec
from spellvec import SpellvecError
from spellvec.text.token_indexer import PretokenIndexer, TokenIndexer, iter_tokenized_text
from spellvec.text.tokenizer import Tokenizer
from spellvec.training.compiled_pretokens import CompiledPretokenIndexer


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("L’Économie, d'abord.", "l' économie d' abord"),
        ("aujourd'hui jusqu'à qu'il", "aujourd'hui jusqu' à qu' il"),
        ("Don't touch the cat’s 'toy'", "don't touch the cat 's toy"),
        ("ﬁnal hy\u00adphen cœur ＡＢＣ", "final hyphen coeur abc"),
        ("1.5l 15l 1,000 end.Start", "1.5l 15l 1,000 end start"),
        ("USB-C RTX4090 snake_case C++ C# a--b", "usb-c rtx4090 snake_case c++ c# a b"),
        ("हिन्दी भाषा। مَرْحَبًا، می\u200cخواهم", "हिन्दी भाषा مَرْحَبًا می\u200cخواهم"),
        ("10² m² Brand™ İstanbul", "10 2 m2 brand istanbul"),
        ("\ufeffwow😀❤️!", "wow 😀 ❤"),
        ("🇫🇷🇧🇷go 👩🏽\u200d💻👍🏿 🏳️\u200d🌈 a\u200db", "🇫🇷 🇧🇷 go 👩\u200d💻 👍 🏳\u200d🌈 ab"),
        ('צה״ל צה"ל ג׳ורג׳ "שלום"', 'צה"ל צה"ל ' + "ג'ורג' שלום"),
        ("COL·LEGI coŀlegi a·b", "col·legi col·legi a b"),
    ],
)
def test_tokenization_rules(text, words):
    assert Tokenizer().tokenize(text) == words.split()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("dose .25 ml, ($.99) -.5", "dose 0.25 ml 0.99 ➖ 0.5"),
        ("-7 −7 (-7°C) x=-7 -$7 $-7 7,-8", "➖ 7 ➖ 7 ➖ 7 c x ➖ 7 ➖ 7 ➖ 7 7 ➖ 8"),
        ("+7 ±7 +/-7 65+ B+ O-, AB-", "➕ 7 ➕ ➖ 7 ➕ ➖ 7 65 ➕ b ➕ o ➖ ab ➖"),
        ("fine :) :-))) (: thanks:). =] :):)", "fine 🙂 🙂 🙂 thanks 🙂 🙂 🙂"),
        (":( no!:-( :'( >:( ;-) :D :P :/ <3 </3 -_-", "🙁 no 🙁 😢 😠 😉 😀 😛 😕 ❤ 💔 😑"),
    ],
)
def test_signs_decimal_points_and_emoticons_are_kept(text, words):
    assert Tokenizer().tokenize(text) == words.split()
    assert Tokenizer().tokenize_lines(text) == words.split()
    assert list(filter(None, Tokenizer().tokenize_with_boundaries(text))) == words.split()


@pytest.mark.parametrize(
    "text",
    [
        '3-4 3–4 $3-$4 3$-4$ 3%-4% 3"-4" (a)-4 3 - 4 --4 f-4 pre- and -ish 9:15-9:45 2+2 c++ e-',
        "end.4 wait...4 (a).4 4.4.4",
        "https://a.example/b c:/ std::p :param (note:) note:(a) a[1:] for(;;) &amp;) x<3 <30 8) ):",
    ],
)
def test_separators_ranges_and_brackets_are_not_signs_or_emoticons(text):
    assert Tokenizer().tokenize(text) == Tokenizer(revision=2).tokenize(text)


def test_revision_2_drops_signs_and_emoticons():
    assert Tokenizer(revision=2).tokenize("-7 .25 ok :( B+") == ["7", "25", "ok", "b"]


def test_tokenizer_options():
    assert Tokenizer(language="tr").tokenize("IŞIK İyi") == ["ışık", "iyi"]
    assert Tokenizer(language="tr").tokenize(unicodedata.normalize("NFD", "İyi")) == ["iyi"]
    assert Tokenizer(keep_case=True).tokenize("L'Été") == ["L'", "Été"]
    assert Tokenizer(split="spaces").tokenize("L’été, <UNK> .") == ["l'été,", "<unk>", "."]
    with pytest.raises(SpellvecError, match="two-letter"):
        Tokenizer(language="turkish")


def test_saved_tokenizer_keeps_its_revision():
    saved = {"keep_case": False, "split": "words", "language": None}
    text = "col·legi 🇫🇷 👩\u200d💻"
    assert Tokenizer.from_config(saved).tokenize(text) == ["col", "legi", "👩", "💻"]
    assert Tokenizer.from_config(saved | {"revision": 2}).tokenize(text) == text.split()


def test_combining_marks_are_truncated_to_thirty():
    assert len(Tokenizer().fold("x" + "\u0301\u00ad\u0316" * 40_000)) == 31


@given(st.text())
def test_composed_and_decomposed_text_agree(text):
    composed, decomposed = (unicodedata.normalize(form, text) for form in ("NFC", "NFD"))
    assert Tokenizer().tokenize(composed) == Tokenizer().tokenize(decomposed)


@pytest.mark.parametrize("pretoken_indexer_class", [PretokenIndexer, CompiledPretokenIndexer])
@pytest.mark.parametrize("split", ["words", "spaces"])
@given(st.text("aAlsΣé1²'’.-+ \t\n\u00a0\u0301\u00ad\x1c\x00") | st.text())
def test_token_indexer_matches_tokenizer(pretoken_indexer_class, split, text):
    tokenizer = Tokenizer(split=split)
    indexer = TokenIndexer(tokenizer, pretoken_indexer_class)
    first, second = indexer.encode_chunks([text, text])
    words = [*indexer.words, "\n"]
    assert [words[token_id] for token_id in first] == tokenizer.tokenize_lines(text)
    assert first.tolist() == second.tolist()


@pytest.mark.parametrize("split", ["words", "punctuation", "spaces"])
@given(st.text("aAlsΣéא1²'’.,():;<3&\"-+ \t\n\u00a0\u0301\u00ad\x1c\x00") | st.text())
def test_tokenize_matches_tokenize_lines(split, text):
    tokenizer = Tokenizer(split=split)
    assert tokenizer.tokenize(text) == [w for w in tokenizer.tokenize_lines(text) if w != "\n"]


def test_tokenized_text_joins_chunks_of_one_line():
    assert (
        "".join(iter_tokenized_text(["A b", " C!\n\nd", "\n"], TokenIndexer(Tokenizer())))
        == "a b c\n\nd\n"
    )


def test_bundled_model_distinguishes_signs_decimal_points_and_emoticons():
    model = spellvec.load("en")
    left = model.embed_texts(["add .2 ml", "at -12 degrees", "group O-", "fine :-("])
    right = model.embed_texts(["add 2 ml", "at 12 degrees", "group O+", "fine :-)"])
    assert (left * right).sum(axis=1).max() < 0.97
