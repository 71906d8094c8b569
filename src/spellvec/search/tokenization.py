"""Split texts into the tokens that search compares: words, numbers, signs and currencies."""

import re

import regex

from spellvec.search.folding import fold_characters
from spellvec.search.number_forms import ROMAN_NUMERALS, split_numbers
from spellvec.text.tokenizer import Tokenizer

QUALIFIER_START, QUALIFIER_END = "(", ")"
"""Marker tokens around a qualifier, as in `Springfield (Illinois)` or `Springfield, Illinois`."""
CELL_SEPARATOR = "\x1f"
"""Joins the cells of a record. It is ASCII's unit separator, which Python treats as whitespace."""
_MARKERS = frozenset([QUALIFIER_START, QUALIFIER_END])

_TOKEN = regex.compile(
    r"""[a-z]{2,} | \n
      | (?<!\w) [a-z] (?: \+\+ | [#*](?![\w*]) ) | [a-z]            # c++, c#, a*
      | (?: (?<![\w%°)'"+.\-]) (?<!\w\p{Sc}) - )?                   # a minus sign, not a hyphen
        (?: [0-9]+ | (?<![\w.,)]) \.[0-9]+ ) (?: [.,'][0-9]+ )*
      | [[\p{L}\p{M}]--[a-z]]+ | \p{N}+ | (?![©®])\p{Extended_Pictographic}
      | [+±%()\p{Sc}] | [<>≤≥] (?= =? [\-\p{Sc}.]? [0-9] )
      | - (?<= \b (?: [a-z]{1,2} | [abc]{3} | [a-z]{1,4}[0-9]{1,2} ) - ) (?![^\s,;.)/])  # a-
    """,
    regex.VERBOSE | regex.V1,
)
_SIGN_BEFORE_CURRENCY = regex.compile(r"-(?<!\w-)(\p{Sc})(?=\.?[0-9])")
SYMBOL = regex.compile(r"[-+±%<>≤≥\p{Sc}]|[a-z](?:\+\+|[#*])")
"""Matches a token that is a sign or a currency symbol, or a letter with a sign, such as `c++`."""
_CURRENCY_CODES = {"usd": "$", "eur": "€", "gbp": "£", "jpy": "¥", "inr": "₹"}

_INITIAL = r"[^\W\d_]"
_INITIAL_PERIOD = re.compile(
    rf"\.(?<={_INITIAL}\.)(?<![\w'’-]..)(?:(?<!\...) (?={_INITIAL}\.)|(?={_INITIAL}(?![\w'’-])))"
)
_DIGIT_AFTER_WORD = re.compile(r"[0-9](?<=[A-Za-z][a-z]{2}.)(?=[0-9]*\b)")
# Up to four capitalized words that end the text. A word in capitals after a dash is usually a code.
_QUALIFIER_SEPARATOR = re.compile(
    r" (?:(?<=, )|[-–—] (?=.[^\dA-Z]))(?=(?:[^\W\da-z][^\W\d]{1,30}\b\.? ?){1,4}$)"
)
_COMPARISON_SPACE = re.compile(r" (?<=[<>≤≥] )(?=\d)")
_ROMAN_CANDIDATE = re.compile(r" ([ivIVX]|x(?! \d)|[xX][lL]|[lL][ivxIVX])(?![^\s,;:.)!?])")
_NUMBERED_NOUNS = (
    "act|book|bowl|chapter|class|episode|grade|level|mark|mk|part|phase|pt|stage|tier|type|vol"
    "|volume|war"
)
_AFTER_NUMBERED_NOUN = regex.compile(rf"(?i)(?<=\b(?:{_NUMBERED_NOUNS})\.?)")
_AFTER_WORD = regex.compile(r"(?<=(?<![\w.]|\d )\p{L}{3,30})")
_AT_NAME_END = re.compile(r"(?i)\s*(?:$|[,:()]|- |of )")


class SearchTokenizer(Tokenizer):
    """A tokenizer that separates letters from digits: `WH-1000XM4` equals `wh 1000 xm4`.

    No rule here spans whitespace. Those that do are in `rewrite_for_tokenizer`.
    """

    def tokenize_lines(self, text: str) -> list[str]:
        """Split `text` into case-folded words, canonical numbers, symbols and newline tokens.

        Brackets become qualifier markers, and currency codes such as `usd` become symbols.
        """
        folded = fold_characters(text).replace("[", QUALIFIER_START).replace("]", QUALIFIER_END)
        tokens = []
        for token in _TOKEN.findall(_SIGN_BEFORE_CURRENCY.sub(r"\1 -", folded)):
            if len(token) == 1 or token.isalnum() or not "0" <= token[-1] <= "9":
                tokens.append(_CURRENCY_CODES.get(token, token))
            else:
                first, *others = split_numbers(token.removeprefix("-"))
                tokens += ["-" + first if token[0] == "-" else first, *others]
        return tokens

    def tokenize(self, text: str) -> list[str]:
        """Return the tokens of `tokenize_lines`, without newlines."""
        return self.tokenize_lines(text.replace("\n", " "))

    def list_tokens(self, text: str) -> list[str]:
        """Return the tokens of `tokenize`, without qualifier markers."""
        return [token for token in self.tokenize(text) if token not in _MARKERS]


TOKENIZER = SearchTokenizer()


def rewrite_for_embedding(text: str) -> str:
    """Preprocess `text` for the embedding model: join initials, and detach trailing numbers.

    `I.B.M.` becomes `IBM.`, and `item5` becomes `item 5`, which a model would otherwise treat as a
    typo of `items`.
    """
    return _DIGIT_AFTER_WORD.sub(r" \g<0>", _join_initials(text))


def rewrite_for_tokenizer(text: str, *, convert_numerals: bool = True) -> str:
    """Apply to `text` the normalization rules that span whitespace, before it is tokenized.

    They join initials, attach `<` and `>` to the next number, and insert `(` before a trailing
    qualifier such as the `Illinois` of `Springfield, Illinois`. With `convert_numerals`, they also
    convert ambiguous Roman numerals to digits, such as the `V` of `Henry V`.
    """
    text = _join_initials(text)
    if "," in text or " - " in text or not text.isascii():
        text = _QUALIFIER_SEPARATOR.sub(f" {QUALIFIER_START}", text)
    if "<" in text or ">" in text or not text.isascii():
        text = _COMPARISON_SPACE.sub("", text)
    return _ROMAN_CANDIDATE.sub(_replace_roman_numeral, text) if convert_numerals else text


def _join_initials(text: str) -> str:
    """Remove the periods between initials: `I.B.M.` and `I. B. M.` become `IBM.`."""
    return _INITIAL_PERIOD.sub("", text) if "." in text else text


def _replace_roman_numeral(candidate: re.Match[str]) -> str:
    """Return the `re.sub` replacement for `candidate`: a space and a possible Roman numeral.

    If the context indicates a numeral (`Part I`, `Henry V`), return a space and its value in
    digits, such as `" 5"`. Otherwise (`12 V`), return the whole match, such as `" V"`.
    """
    text, numeral = candidate.string, candidate[1].lower()
    is_numeral = _AFTER_NUMBERED_NOUN.match(text, candidate.start()) or (
        len(numeral) == 1
        and (numeral != "i" or _AT_NAME_END.match(text, candidate.end()))
        and _AFTER_WORD.match(text, candidate.start())
    )
    return f" {ROMAN_NUMERALS[numeral]}" if is_numeral else candidate[0]
