"""GRPO self-play. `run.py` sets a run up, and only then imports the modules that need torch."""
