"""Turn a repository's history into tasks."""
