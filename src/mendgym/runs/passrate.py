"""pass@k, with a confidence interval."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean

_Z = 1.96


def pass_at_k(counts: Sequence[tuple[int, int]]) -> Iterator[tuple[int, float, float, float]]:
    """From each task's successes and samples: k, the unbiased estimate, and its 95% interval over tasks.

    The interval is Wilson's. It treats each task as all or nothing, so it errs wide, and it holds up at 0% and 100%.
    """
    most = min((samples for _, samples in counts), default=0)
    for k in sorted({2**power for power in range(most.bit_length())} | {most} - {0}):
        rate = fmean(1 - math.comb(samples - successes, k) / math.comb(samples, k) for successes, samples in counts)
        pull = _Z**2 / len(counts)
        half_width = math.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
        centre, scale = rate + pull / 2, 1 + pull
        yield k, rate, max(0.0, (centre - half_width) / scale), min(1.0, (centre + half_width) / scale)
