"""Judge a reply: its similarity to the gold patch, its test results, and the reward they add up to."""
