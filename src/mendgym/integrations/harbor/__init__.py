"""Harbor's agents in a mendgym workspace: `harbor run --env mendgym.integrations.harbor:Environment`."""

from mendgym.integrations.harbor.environment import Environment

__all__ = ["Environment"]
