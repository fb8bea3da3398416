"""A base for records made of parallel arrays."""

from typing import Self

import numpy as np


class Columns:
    """Every field is an array with one entry for each row, or None."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(*(None if part is None else part[rows] for part in vars(self).values()))

    def join(self, *others: Self) -> Self:
        columns = zip(*(vars(record).values() for record in (self, *others)), strict=True)
        return type(self)(
            *(None if parts[0] is None else np.concatenate(parts) for parts in columns)
        )
