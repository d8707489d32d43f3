"""The check by hidden tests."""
