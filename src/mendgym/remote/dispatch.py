"""Choose a worker for each call, send it what it lacks, and try another if it is lost."""

import base64
import os
import threading
import time
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from mendgym.errors import MendgymError
from mendgym.once import Once
from mendgym.remote import wire
from mendgym.remote.departures import Departure
from mendgym.remote.places import MissingParcelError, Parcel
from mendgym.remote.workers import LostError, Worker, Workers
from mendgym.sandbox.model import SandboxError
from mendgym.shipping.folders import pack
from mendgym.store.cache import staging

_PAUSES_S = (0.0, 0.5, 2.0, 5.0)
_REMEMBERED = 100_000
_RENEWALS_IN_A_LEASE = 6


class Dispatcher:
    """Thread-safe. It belongs to one process."""

    def __init__(self, workers: Workers) -> None:
        self.workers, self.pid = workers, os.getpid()
        self.open_workspaces: WeakKeyDictionary[object, tuple[Worker, str]] = WeakKeyDictionary()
        """The lease of each is renewed for as long as something refers to it."""
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._busy: Counter[Worker] = Counter()
        self._warm: OrderedDict[tuple[Worker, str], None] = OrderedDict()
        self._sent: Once[float] = Once(1_024)
        self._renewing: threading.Thread | None = None

    @property
    def is_closed(self) -> bool:
        return self._closed.is_set()

    def call(self, request: wire.Fields, departure: Departure, topics: Sequence[str]) -> tuple[Any, Worker]:
        """`topics` say what a worker may have warm for it, the dearest first. Raises `LostError` after a few tries."""
        for pause_s in _PAUSES_S:
            with suppress(LostError):
                return self._call_once(request, departure, topics)
            if self._closed.wait(pause_s):
                raise LostError("The grader is closed.")
        return self._call_once(request, departure, topics)

    def call_on(self, worker: Worker, request: wire.Fields, departure: Departure) -> Any:
        sent: set[Parcel] = set()
        while True:
            asked_at = time.monotonic()
            try:
                return worker.ask(request)
            except MissingParcelError as error:
                if (parcel := Parcel(*error.parcel)) in sent:
                    raise SandboxError(f"{error} It was sent, so the worker's cache may be too small.") from None
                sent.add(parcel)
                self._send_once(worker, parcel, partial(_send, worker, parcel, error.known, departure), asked_at)

    def keep_open(self, workspace: object, worker: Worker, name: str) -> None:
        with self._lock:
            self.open_workspaces[workspace] = worker, name
            if not self._renewing:
                self._renewing = threading.Thread(target=self._renew, args=[worker.lease_s], daemon=True)
                self._renewing.start()

    def forget(self, workspace: object) -> None:
        with self._lock:
            self.open_workspaces.pop(workspace, None)

    def close(self) -> None:
        self._closed.set()
        for worker, names in self._leases().items():
            with suppress(MendgymError):  # a silent worker is not asked again
                for name in names:
                    worker.do("close", name)
        self.workers.close()

    def _call_once(self, request: wire.Fields, departure: Departure, topics: Sequence[str]) -> tuple[Any, Worker]:
        with self._chosen(topics) as worker:
            try:
                return self.call_on(worker, request, departure), worker
            except LostError:
                self.workers.note_lost(worker)
                raise

    @contextmanager
    def _chosen(self, topics: Sequence[str]) -> Iterator[Worker]:
        """The warmest of those with a free slot, or else the one with the shortest queue."""
        present = self.workers.present()
        with self._lock:
            load = self._busy + Counter(worker for worker, _ in self.open_workspaces.values())

            def merit(worker: Worker) -> tuple[object, ...]:
                warmth = [(worker, topic) in self._warm for topic in topics]
                return -(load[worker] // worker.slots), warmth, -load[worker] / worker.slots

            worker = max(present, key=merit)
            self._busy[worker] += 1
            for topic in topics:
                self._warm[worker, topic] = None
                self._warm.move_to_end((worker, topic))
            while len(self._warm) > _REMEMBERED:
                self._warm.popitem(last=False)
        try:
            yield worker
        finally:
            with self._lock:
                self._busy -= Counter([worker])

    def _send_once(self, worker: Worker, parcel: Parcel, send: Callable[[], float], missed_at: float) -> None:
        """Calls that miss a parcel together share one upload. If it arrived before they asked, it has been pruned."""
        key = worker.machine, parcel
        with self._lock:
            if (self._sent.peek(key) or missed_at) < missed_at:
                self._sent.forget(key)
        try:
            self._sent.get(key, send)
        except LostError:  # the upload may have been to another worker of that machine, so this one gets its own try
            self._sent.get((key, worker), send, keep=lambda _: False)

    def _leases(self) -> dict[Worker, list[str]]:
        """The names of the open workspaces, by the worker that holds them."""
        leases: dict[Worker, list[str]] = {}
        with self._lock:
            for worker, name in [*self.open_workspaces.values()]:
                leases.setdefault(worker, []).append(name)
        return leases

    def _renew(self, lease_s: float) -> None:
        """Each worker gets a thread, so that a silent one cannot cost the others their workspaces."""
        while not self._closed.wait(lease_s / _RENEWALS_IN_A_LEASE):
            for worker, names in self._leases().items():
                threading.Thread(target=_renew, args=[worker, names], daemon=True).start()


def _renew(worker: Worker, names: list[str]) -> None:
    with suppress(MendgymError):
        worker.do("renew", names)


def _send(worker: Worker, parcel: Parcel, known: Sequence[str], departure: Departure) -> float:
    """Returns when it arrived."""
    with staging() as scratch:
        (folder := scratch / "parcel").mkdir()
        departure.write(parcel, folder, known)
        pack(folder, archive := scratch / "parcel.tar.gz")
        name = ""
        with archive.open("rb") as file:
            while piece := file.read(worker.piece_bytes):
                name = worker.do("upload", name, base64.b64encode(piece).decode())
    worker.do("receive", name, tuple(parcel))
    return time.monotonic()
