"""Files that live outside memory, in a commit or a folder, as mappings that the patch engine can read."""
