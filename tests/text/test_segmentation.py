import sys
import unicodedata

import numpy as np
import pytest

import spellvec
from spellvec.text.segmentation import Segmenter
from spellvec.text.tokenizer import Tokenizer

FAST_OPTIONS = {"dim": 8, "epochs": 1, "min_count": 1, "quiet": True, "device": "cpu"}
CHINESE = "我们今天在学校学习自然语言，老师喜欢音乐。"


@pytest.mark.parametrize(
    ("sentence", "word"),
    [
        (CHINESE, "学校"),
        ("私は東京で新しいコンピューターを買いました。", "東京"),
        ("ฉันชอบกินข้าวผัดที่โรงเรียนกับเพื่อนทุกวัน", "เพื่อน"),
    ],
)
def test_unsegmented_text_is_segmented_in_training_and_queries(sentence, word, tmp_path):
    spellvec.train([sentence] * 20, "word2vec", output=tmp_path / "m", **FAST_OPTIONS)
    spellvec.load(tmp_path / "m").save(tmp_path / "vectors.txt", "glove")
    for model in map(spellvec.load, (tmp_path / "m", tmp_path / "vectors.txt")):
        assert word in model.words
        assert word in model.number_words([sentence])[0]
        assert np.any(model.embed_texts(word * 2))


@pytest.mark.parametrize(
    "text",
    [
        "ｶﾞｲﾄﾞﾌﾞｯｸとﾃﾞｰﾀをだれが見ますか",
        unicodedata.normalize("NFD", "ガイドブックとデータをだれが見ますか"),
        "ガイドブックとデータをだれが\u2f92ますか",  # a Kangxi radical, as in text from a PDF
    ],
)
def test_kana_are_normalized_before_segmentation(text):
    expected = ["ガイドブック", "と", "データ", "を", "だれ", "が", "見", "ます", "か"]
    assert Tokenizer(segments=True).tokenize(text) == expected
    assert set(spellvec.train([text] * 20, "word2vec", **FAST_OPTIONS).words) == set(expected)


def test_small_unsegmented_fraction_at_end_is_detected():
    lines = ["le chat dort sur le canapé près de la fenêtre"] * 2000 + [CHINESE] * 160
    assert spellvec.train(lines, "word2vec", **FAST_OPTIONS).count("学校") == 160


def test_presegmented_text_and_quotations_do_not_require_icu(monkeypatch):
    monkeypatch.setitem(sys.modules, "icu4py.breakers", None)
    for text in (
        "自然语言 处理 コンピューター を 買い ました",
        f"The title is {CHINESE[:9]}, of a long book.",
    ):
        assert list(Segmenter()([text])) == [text]
    with pytest.raises(spellvec.MissingExtraError, match=r"\[segment\]"):
        spellvec.train([CHINESE] * 20, "word2vec", **FAST_OPTIONS)
