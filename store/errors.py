"""Errors whose message is meant for the operator."""


class CuelineError(Exception):
    """Something the operator can act on. The message says what was wrong and what to do."""


class NotFoundError(CuelineError):
    pass


class ConflictError(CuelineError):
    """The store changed between reading it and writing to it; nothing was written."""


class LeaseError(CuelineError):
    """Another process is this store's trainer."""


class ForeignError(CuelineError):
    """The database, the blobs and the inbox do not belong together; nothing was written."""


class DamagedError(CuelineError):
    """A blob is missing, or does not match its hash."""

    def __init__(self, message: str, key: str = "") -> None:
        super().__init__(message)
        self.key = key


class FullError(CuelineError):
    """Too little disk is free to go on writing."""
