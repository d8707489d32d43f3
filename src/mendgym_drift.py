"""The verifiers taskset `mendgym-drift`. verifiers imports only top-level modules."""

from mendgym.integrations.verifiers.drift import DriftEnv, DriftTaskset  # isort: skip (names a missing extra)
from verifiers.v1.harnesses.null import NullHarness

__all__ = ["DriftEnv", "DriftTaskset", "NullHarness"]
