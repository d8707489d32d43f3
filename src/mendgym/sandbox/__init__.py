"""Run untrusted code in a fresh workspace, with limits."""
