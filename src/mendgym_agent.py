"""The verifiers taskset `mendgym-agent`. verifiers imports only top-level modules."""

from mendgym.integrations.verifiers.agent import AgentEnv, AgentTaskset  # isort: skip (names a missing extra)
from verifiers.v1.harnesses.null import NullHarness

__all__ = ["AgentEnv", "AgentTaskset", "NullHarness"]
