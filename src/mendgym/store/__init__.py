"""What is kept on disk between runs: the cache, and the snapshots of commits in it."""
