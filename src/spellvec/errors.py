"""Exceptions for errors that a user can fix. Each message names the input, cause and remedy."""


class SpellvecError(ValueError):
    """Invalid input or settings. The command line prints the message without a traceback."""


class MissingWordError(SpellvecError, KeyError):
    """The model has no vector for a requested word."""

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would quote the whole message


class MissingExtraError(SpellvecError, ImportError):
    """A feature requires optional packages that are not installed."""
