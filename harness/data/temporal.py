"""Where a temporal split cuts: once before the test rows, and once before the validation rows."""

from datetime import UTC, datetime

import numpy as np

from harness.errors import InputError

TEST_SHARE = 0.2


def cut_by_share(times: np.ndarray, share: float) -> int:
    """The time from which about `share` of the rows are held out. Equal times stay together."""
    place = len(times) - max(1, round(share * len(times)))
    return max(int(np.partition(times, place)[place]), int(times.min()) + 1)


def settle_cut(cut: int | datetime | None, times: np.ndarray, name: str, scale: int = 1) -> int:
    """The first time that is tested, in the unit of `times`, which is the file's over `scale`.

    A date is taken to Unix time in seconds, or in the finer unit in which the data have it.
    """
    if cut is None:
        return cut_by_share(times, TEST_SHARE)
    first, last = int(times.min()), int(times.max())
    if isinstance(cut, datetime):
        seconds = cut.replace(tzinfo=cut.tzinfo or UTC).timestamp()
        options = [round(seconds * 1000**power) for power in range(4)]
    else:
        options = [cut * scale, cut]
    for option in options:
        if first < option <= last:
            return option
    raise InputError(
        f"{name}: protocol.cut, {cut}, leaves no rows on one side. The times run from "
        f"{first // scale} to {last // scale}, where dates are Unix time."
    )
