"""The tests that every agent must pass, for agents written outside this package too. Needs pytest."""

from o2o.testing.contract import AgentContract

__all__ = ["AgentContract"]
