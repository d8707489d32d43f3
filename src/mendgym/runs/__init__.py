"""Long jobs: output that survives a kill, and work spread over cores in order."""
