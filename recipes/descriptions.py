"""Descriptions of words that the teachers lack (recent words, emoji), in words that they know."""

from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

from spellvec.text.tokenizer import Tokenizer


def read_recent_words() -> dict[str, str]:
    """Map each word of recent_words.tsv to its description."""
    lines = Path(__file__).with_name("recent_words.tsv").read_text("utf-8").splitlines()
    rows = (line.split("\t") for line in lines if not line.startswith("#"))
    return {word: description for description, words in rows for word in words.split()}


def read_emoji(cldr: Path) -> dict[str, str]:
    """Map each emoji to its CLDR name and keywords. The base form covers all skin tones."""
    tokenizer = Tokenizer()
    keywords: dict[str, list[str]] = defaultdict(list)
    for directory in ("annotations", "annotationsDerived"):
        for entry in ElementTree.parse(cldr / directory / "en.xml").iter("annotation"):
            emoji = entry.attrib["cp"].replace("\ufe0f", "")
            is_word = tokenizer.tokenize(emoji) == [emoji]
            if is_word and not any(map(str.isalnum, emoji)):
                phrases = entry.text.replace(":", "").split(" | ")
                is_name = entry.get("type") == "tts"
                previous = keywords[emoji]
                keywords[emoji] = phrases + previous if is_name else previous + phrases
    return {emoji: ", ".join(dict.fromkeys(phrases)) for emoji, phrases in keywords.items()}
