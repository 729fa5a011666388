"""Stores the records that come back, and keeps what decides whether a run goes on."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from agentbench.bench.execution.executor import Ready
from agentbench.bench.store.writer import Record, Store
from agentbench.core.errors import Outage

# This many images in a row whose cases met an outage mean that it will not pass.
DEAD_AFTER_IMAGES = 4


@dataclass(frozen=True)
class Watcher:
    """How a run reports: its folder, the cases done and in all, what it is waiting for, and warnings."""

    opened: Callable[[Path], None] = lambda folder: None
    advanced: Callable[[int, int], None] = lambda done, total: None
    said: Callable[[str], None] = lambda text: None
    warned: Callable[[str], None] = lambda text: None


class Bookkeeper:
    """`out` counts the cases under way, and `cap` is the most dollars that the run may spend."""

    def __init__(self, store: Store, watcher: Watcher, done: int, total: int, cap: float | None) -> None:
        self.store, self.watcher = store, watcher
        self.done, self._total = done, total
        self.out = 0
        self._cap = cap
        self._dearest = 0.0
        self._failing: set[Path] = set()
        watcher.advanced(done, total)

    def begin(self, ready: Ready) -> None:
        """Starts on the next models."""
        self.store.charge(ready.ledgers)
        for model, identity in ready.identities.items():
            self.store.identify(model, identity)
        self._warn(ready.warnings)
        self.out, self._dearest = 0, 0.0
        self._failing.clear()

    def commit(self, image: Path, record: Record) -> None:
        if record.warnings:
            self._warn(record.warnings)
        self.store.commit(record)
        self.out -= 1
        self.done += 1
        self._dearest = max(self._dearest, record.result.usage.dollars)
        self.watcher.advanced(self.done, self._total)
        if record.result.answer.status == "error":
            self._failing.add(image)
            if record.fatal or len(self._failing) >= DEAD_AFTER_IMAGES:
                raise Outage(record.result.answer.reply)
        elif self._failing and _shows_recovery(record):
            self._failing.clear()

    def affordable(self) -> float:
        """How many more cases the cap leaves room for, if each costs as much as the dearest so far."""
        if self._cap is None:
            return float("inf")
        left = self._cap - sum(ledger.dollars for ledger in self.store.spent.values())
        room = left // self._dearest if self._dearest else float(left > 0)
        return room - self.out

    def _warn(self, warnings: Iterable[str]) -> None:
        self.store.remark(warnings)
        for text in warnings:
            self.watcher.warned(text)


def _shows_recovery(record: Record) -> bool:
    """A case that the cache or the tools answered says nothing of a model's server."""
    if not record.ledgers:
        return True
    was_served = any(ledger.requests > ledger.failures for ledger in record.ledgers.values())
    return was_served and record.result.usage.model_calls > 0
