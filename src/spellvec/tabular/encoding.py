"""The character encoding of a table: UTF-8, UTF-16 or Windows-1252, as Excel saves them."""

import warnings

from spellvec.core.settings.base_settings import ReaderOptions
from spellvec.errors import SpellvecError

# Other Latin code pages are excluded: chardet takes short Windows-1252 tables for them.
_CODE_PAGES = "cp1252", "cp1251", "cp1253", "cp1255", "cp1256", "cp932", "cp949", "gb18030"
_ENCODINGS = "utf-8", "utf-8-sig", "utf-16", *_CODE_PAGES


def detect_encoding(name: str, sample: bytes, options: ReaderOptions) -> str:
    """Return the encoding of the table `name`, detected by chardet from its bytes `sample`.

    A non-default `options.encoding` replaces any detected code page, so that one run can read
    Unicode tables beside those in that encoding. Of the code pages, only Windows-1252 is detected
    reliably enough to be used without the option.
    """
    if sample.isascii() or options.skip_invalid:
        return options.encoding
    import chardet

    encoding = chardet.detect(
        sample, max_bytes=len(sample), compat_names=False, include_encodings=_ENCODINGS
    )["encoding"]
    if encoding is None or (encoding in _CODE_PAGES and options.encoding != "utf-8"):
        return options.encoding
    if encoding == "cp1252":
        message = f"{name} is not UTF-8, and is read as Windows-1252. For another, pass `encoding`."
        warnings.warn(message, stacklevel=2)
    elif encoding in _CODE_PAGES:
        raise SpellvecError(
            f"{name} is not UTF-8. Name its encoding, such as `encoding='{encoding}'` or cp1252, "
            "or save it as UTF-8."
        )
    return encoding
