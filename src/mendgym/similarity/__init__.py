"""How alike two changes are. Nothing here runs code."""
