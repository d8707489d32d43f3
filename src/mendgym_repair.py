"""The verifiers taskset `mendgym-repair`. verifiers imports only top-level modules."""

from mendgym.integrations.verifiers.repair import RepairEnv, RepairTaskset  # isort: skip (names a missing extra)
from verifiers.v1.harnesses.null import NullHarness

__all__ = ["NullHarness", "RepairEnv", "RepairTaskset"]
