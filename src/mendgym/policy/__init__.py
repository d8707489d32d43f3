"""Models to ask: behind an OpenAI-compatible endpoint, or in this process."""
