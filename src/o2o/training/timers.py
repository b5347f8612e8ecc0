"""Where the time goes."""

from collections import defaultdict
from time import perf_counter


class Timers:
    """Every moment counts towards exactly one activity of one phase."""

    def __init__(self) -> None:
        self.seconds: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        self._phase, self._activity, self._since = "setup", "start-up", perf_counter()

    def switch(self, activity: str, phase: str | None = None) -> None:
        now = perf_counter()
        self.seconds[self._phase][self._activity] += now - self._since
        self._phase, self._activity, self._since = phase or self._phase, activity, now
