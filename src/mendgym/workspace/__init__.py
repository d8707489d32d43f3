"""A project's tree in an open sandbox, for an agent to work in."""
