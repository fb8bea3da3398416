"""How long work reports on itself."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Takes what is being done, how much of it is finished, and how much there is."""


def silent(_label: str, _done: int, _total: int) -> None:
    pass
