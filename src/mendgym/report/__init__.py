"""One HTML file, which works offline, for scores, a solver run or a training run."""
