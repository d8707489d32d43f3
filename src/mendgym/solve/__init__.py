"""Drive patching episodes with a model: to solve problems, or to measure how often it does."""
