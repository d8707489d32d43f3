"""The solver: locate, find tests, write tests, patch with memory, and select."""
