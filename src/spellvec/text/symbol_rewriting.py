"""Rewriting of signs, leading decimal points and emoticons as tokens that the tokenizer keeps.

A sign or an emoticon becomes its emoji, so it needs no vocabulary entry of its own, and a signed
number keeps the row of its magnitude. No rule reads across whitespace.
"""

import re

_PLUS = "➕"
_MINUS = "➖"
_EMOJI_BY_SIGN = {"+": _PLUS, "±": _PLUS + _MINUS, "+/-": _PLUS + _MINUS}
_EMOJI_BY_MOUTH = {
    **dict.fromkeys(")]", "🙂"),
    **dict.fromkeys("([", "🙁"),
    **dict.fromkeys("/\\s", "😕"),
    "d": "😀",
    "p": "😛",
    "o": "😮",
    "|": "😐",
    "*": "😘",
}
_EMOJI_BY_EMOTICON = {
    ";)": "😉",
    ";]": "😉",
    ";p": "😜",
    ":')": "😂",
    ":'(": "😢",
    ";(": "😢",
    ">:(": "😠",
    "(:": "🙂",
    "^^": "😊",
    "^_^": "😊",
    "-_-": "😑",
    "<3": "❤",
    "</3": "💔",
}
"""The emoticons whose mouth does not determine their emoji, written without a nose."""
_CURRENCY = "$¢-¥₠-⃀"
# Every match starts with one character class, which `re` scans for quickly. So each branch
# identifies its first character with a lookbehind.
_SYMBOL = re.compile(
    rf"""[-+.:;=<>(^−–±] (?:
        (?<=\.) (?=\d) (?<![\w.,)\]%].) (?<!\S["'].) (?P<point>)
      | (?<=[-+−–±]) (?: (?<=\+)/- )? (?=[{_CURRENCY}]?\.?\d)
        (?: (?<=\+/-) | (?<=±) | (?<![^\s(\[{{=:;,<>≤≥~≈/"'“‘«{_CURRENCY}].)
            (?<![\w.]["'{_CURRENCY}].) ) (?P<sign>)
      | (?<=[^\W_]\+) (?=[.,;:!?)]*+(?!\S)|/) (?P<plus_suffix>)                 # a+, 18+
      | (?<=[-−]) (?=[.,;:!?)]*+(?!\S))                                  # b-, ab-
        (?: (?<=[a-do].)(?<![^\s(/]..) | (?<=(?:a[ab]|bb|rh).)(?<![^\s(/]...) ) (?P<minus_suffix>)
      | (?: (?<!\S.) (?:
                (?<=[:;=]) '?-? (?: [)\]](?:[:)]*\))? | [(\[](?:[:(]*\()? | d+ | [pos/\\|*] )
              | (?<=>):-?\( | (?<=\()-?: | (?<=\^)_?\^ | (?<=-)_- | (?<=<)/?3 )
          | (?<=[^\W\d_][:;]|[.!?][:;]) '?-? (?: \)+ | \(+ ) (?P<attached>)     # thanks:)
        ) (?=[.,!?]*+(?!\S))
    )""",
    re.VERBOSE | re.IGNORECASE,
)
_OPEN_PRETOKEN = re.compile(r"[(&][^\s)]*\Z")
"""An unclosed bracket or an HTML entity, as in `(note:)` and `&amp;)`."""
_MAX_PREFIX_LENGTH = 40
_NOSE_OR_REPETITION = re.compile(r"(?<=.)-(?=.)|([()])(?=\1)")


def rewrite_symbols(text: str) -> str:
    """Rewrite the folded `text`: `-5` becomes `➖ 5`, `.5` becomes `0.5`, and `:)` becomes `🙂`."""
    return _SYMBOL.sub(_rewrite_symbol, text)


def _rewrite_symbol(match: re.Match[str]) -> str:
    """Return the replacement for a `match` of `_SYMBOL`."""
    symbol, kind, start = match[0], match.lastgroup, match.start()
    if kind == "point":
        return "0."
    if kind in ("sign", "plus_suffix", "minus_suffix"):
        return f" {_EMOJI_BY_SIGN.get(symbol, _MINUS)} "
    if kind == "attached" and _OPEN_PRETOKEN.search(
        match.string, start - _MAX_PREFIX_LENGTH, start
    ):
        return symbol
    face = _NOSE_OR_REPETITION.sub("", symbol.casefold())
    return f" {_EMOJI_BY_EMOTICON.get(face) or _EMOJI_BY_MOUTH[face[-1]]} "
