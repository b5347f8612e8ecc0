"""Timing that a machine's changing load treats alike for all contenders."""

from collections.abc import Callable, Mapping
from time import perf_counter

REPEAT_SECONDS = 0.25


def interleaved(contenders: Mapping[str, Callable[[int], None]], seconds: float) -> dict[str, list[float]]:
    """Each contender's updates per second, in short repeats taken in turn for `seconds` in all."""

    def rate(run: Callable[[int], None], count: int) -> float:
        start = perf_counter()
        run(count)
        return count / (perf_counter() - start)

    counts = {}
    for name, run in contenders.items():
        for _ in range(4):  # until the updates are compiled and captured
            run(10)
        counts[name] = 10 * max(1, round(rate(run, 10) * REPEAT_SECONDS / 10))
    rates: dict[str, list[float]] = {name: [] for name in contenders}
    end = perf_counter() + seconds
    while True:
        for name, run in contenders.items():
            rates[name].append(rate(run, counts[name]))
        if perf_counter() > end:
            return rates
