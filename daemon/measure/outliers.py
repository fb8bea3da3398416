"""Finding values that are not real measurements: missing-value codes and gross outliers."""

import numpy as np

_NINES = [
    float(f"{'9' * whole}.{'9' * decimals}") for whole in range(2, 10) for decimals in range(5)
]
_LOGGER_CODES = [-200, -9.99, -999.25, -6999, -7999, 6999, 7999, 1e20, 1e30, -1e30, 9.96921e36]
_INTEGER_LIMITS = [-(2**15), 1 - 2**15, 2**15 - 1, 2**16 - 1, -(2**31), 2**31 - 1, 2**32 - 1]
_CODES = np.sort([*_NINES[1:], *np.negative(_NINES), *_LOGGER_CODES, *_INTEGER_LIMITS])
_CODE_RATIO = 2.5
_TAIL = 0.01
_GROSS = 10


def missing_codes(values: np.ndarray, known: tuple[float, ...] = ()) -> np.ndarray:
    """Where one column holds a customary code, such as -9999, that does not fit its other values.

    999 is a fine reading of a column that also holds 950, so a code must differ from all others in
    sign, or by a factor in size. `known` are further real values of the column.
    """
    codes = _CODES.astype(values.dtype, copy=False)
    if not (suspect := codes.take(codes.searchsorted(values), mode="clip") == values).any():
        return suspect
    if not (others := np.append(values[~suspect & ~np.isnan(values)], known)).size:
        return np.zeros(len(values), bool)
    low, high = others.min(), others.max()
    too_large = np.abs(values) > _CODE_RATIO * max(-low, high)
    too_small = _CODE_RATIO * values < low if low >= 0 else False
    # Beside a single other value, such as 0, a positive code is more likely a second state.
    return suspect & (too_large | too_small) & ((low < high) | (values < 0))


def bulk(x: np.ndarray, tail: float = _TAIL) -> tuple[np.ndarray, np.ndarray]:
    """Each column's range without the share `tail`, and at least one value, at each end."""
    ordered, cut = np.sort(x, axis=0), min(max(1, int(tail * len(x))), (len(x) - 1) // 2)
    return ordered[cut].astype(float), ordered[-1 - cut].astype(float)


def clipped(x: np.ndarray) -> np.ndarray:
    """Feature vectors with codes and gross outliers moved near to their column's bulk.

    They stay clearly outside it, because such values may be what marks a rare class.
    """
    result = x.copy()
    for column in result.T:
        codes = missing_codes(column)
        low, high = bulk(column[~codes])
        if span := high - low:
            gross = codes | (column < low - _GROSS * span) | (column > high + _GROSS * span)
            column[gross] = column[gross].clip(low - span, high + span)
    return result


def in_long_run(mask: np.ndarray, length: int = 20) -> np.ndarray:
    """Where `mask` is true at least `length` times in a row."""
    run = np.cumsum(~mask)
    return mask & (np.bincount(run, weights=mask)[run] >= length)
