"""The callback through which long operations report their progress."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with a description, the units done and the total units."""


def silent(_label: str, _done: int, _total: int) -> None:
    pass
