"""The reward: what similarity and a check add up to, and whose fault a failure is."""
