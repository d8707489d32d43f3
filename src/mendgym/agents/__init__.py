"""Run an agent's own program, a harness, in a workspace. Its only way out is a relay to one model endpoint."""
