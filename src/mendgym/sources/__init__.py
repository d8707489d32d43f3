"""Where tasks and replies come from."""
