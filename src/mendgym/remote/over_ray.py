"""Reach nodes on a Ray cluster. Ray says which machines are alive, starts an actor on each, and ends it with us."""

import asyncio
import logging
import math
import os
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from mendgym.errors import DataError, MissingExtraError
from mendgym.remote.leases import LEASE_S
from mendgym.remote.node import Node
from mendgym.remote.workers import LostError, Worker, Workers

RESOURCE = "mendgym"
"""If any machine has some of this custom resource, only those grade, each with that many calls at a time."""

_SLOTS_OF_AN_ACTOR = 8  # reading patches takes some Python, which runs on one core in each process
_MOST_CALLS, _WORKSPACES_OF_A_SLOT = 4_096, 128
_LOOK_AGAIN_S = 10


class _Actor:
    """It reserves no CPU, which a trainer's own actors may need to be placed. `slots.py` keeps it within bounds."""

    def __init__(self, slots: int, own_slots: int) -> None:
        self._node = Node(slots, own_slots * _WORKSPACES_OF_A_SLOT)
        self._threads = ThreadPoolExecutor(_MOST_CALLS)

    async def answer(self, message: bytes) -> bytes:
        return await asyncio.get_running_loop().run_in_executor(self._threads, self._node.answer, message)


class _Handle(Worker):
    piece_bytes, lease_s = 32 << 20, LEASE_S

    def __init__(self, ray: Any, machine: str, slots: int, own_slots: int) -> None:
        self._ray, self.machine, self.slots = ray, machine, own_slots
        there = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(machine, soft=False)
        kind = ray.remote(num_cpus=0, max_concurrency=_MOST_CALLS, scheduling_strategy=there)(_Actor)
        self._actor = kind.remote(slots, own_slots)

    def exchange(self, message: bytes) -> bytes:
        try:
            return bytes(self._ray.get(self._actor.answer.remote(message)))
        except (self._ray.exceptions.RayError, ConnectionError) as error:
            raise LostError(f"A Ray worker has died, or cannot start without the same mendgym: {error}") from error

    def kill(self) -> None:
        if self._ray.is_initialized():
            self._ray.kill(self._actor)


class Cluster(Workers):
    def __init__(self, address: str) -> None:
        self._ray, self._lock = _connected(address), threading.Lock()
        self._handles: dict[tuple[str, int], _Handle] = {}
        self._looked_at, self._is_closed = -math.inf, False

    def present(self) -> Sequence[Worker]:
        with self._lock:
            if self._is_closed:
                raise LostError("The grader is closed.")
            if time.monotonic() > self._looked_at + _LOOK_AGAIN_S or not self._handles:
                self._look()
            if not self._handles:
                raise LostError("The Ray cluster has no node with a CPU.")
            return [*self._handles.values()]

    def note_lost(self, worker: Worker) -> None:
        with self._lock:
            for place in [place for place, handle in self._handles.items() if handle is worker]:
                self._handles.pop(place).kill()
                self._looked_at = time.monotonic()  # Ray takes some seconds to learn that a machine is gone

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            while self._handles:
                self._handles.popitem()[1].kill()

    def _look(self) -> None:
        """Start an actor wherever one is missing, also on machines that have joined since."""
        self._looked_at = time.monotonic()
        alive = {node["NodeID"]: node["Resources"] for node in self._ray.nodes() if node["Alive"]}
        counted = RESOURCE if any(RESOURCE in resources for resources in alive.values()) else "CPU"
        self._handles = {place: handle for place, handle in self._handles.items() if place[0] in alive}
        for machine, resources in alive.items():
            slots = math.ceil(resources.get(counted, 0))
            for first in range(0, slots, _SLOTS_OF_AN_ACTOR):
                if (machine, first) not in self._handles:
                    own_slots = min(_SLOTS_OF_AN_ACTOR, slots - first)
                    self._handles[machine, first] = _Handle(self._ray, machine, slots, own_slots)


def _connected(address: str) -> Any:
    """Inside a Ray job, as verl's rewards are, the connection that it has is used."""
    if address == "local":
        raise DataError("the address must be that of a running cluster, or auto. On one machine, leave it out.")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"  # or a call after the connection has ended would start a cluster
    try:
        import ray
    except ImportError as error:
        raise MissingExtraError.of("ray", "Grading on Ray") from error
    try:
        if not ray.is_initialized():
            ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR, ignore_reinit_error=True)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise DataError(f"cannot connect to Ray at {address}. {error}") from error
    return ray
