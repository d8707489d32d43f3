"""pass@k, and 95% confidence intervals for rates and means over tasks."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean, stdev

_Z = 1.96


def pass_at_k(counts: Sequence[tuple[int, int]]) -> Iterator[tuple[int, float, float, float]]:
    """From each task's successes and samples: k, the unbiased estimate, and its 95% interval over tasks.

    A task without samples counts as failed.
    """
    most = min((samples for _, samples in counts if samples), default=0)
    for k in sorted({2**power for power in range(most.bit_length())} | {most} - {0}):
        rate = fmean(1 - math.comb(n - good, k) / math.comb(n, k) if n else 0.0 for good, n in counts)
        yield k, rate, *interval(rate, len(counts))


def interval(rate: float, tasks: int) -> tuple[float, float]:
    """Wilson's, at 95%. It treats each task as all or nothing, so it errs wide, and it holds up at 0% and 100%."""
    pull = _Z**2 / tasks
    half_width = math.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
    centre, scale = rate + pull / 2, 1 + pull
    return max(0.0, (centre - half_width) / scale), min(1.0, (centre + half_width) / scale)


def mean_interval(
    values: Sequence[float], ends: tuple[float, float], limits: tuple[float, float]
) -> tuple[float, float]:
    """The normal interval of the mean, at 95%, kept within `limits`.

    The two `ends` are added to the values, as Bonett and Price do for paired rates, so that it holds up on few tasks.
    """
    padded = [*values, *ends]
    half_width = _Z * stdev(padded) / math.sqrt(len(padded))
    return max(limits[0], fmean(padded) - half_width), min(limits[1], fmean(padded) + half_width)
