"""Script tasks: a repaired training script is judged by whether it trains as a working one does.

Start at `kind.py`. `probe.py` runs a script with hooks that record its training, and `fingerprint.py` compares two
records. `judge.py` does so against the gold patch, and `trying.py` gives feedback without it. `mendgym.drift` makes
these tasks.
"""
