"""A set of strings that spills to disk, so that memory does not grow with a history."""

import sqlite3


class Seen:
    def __init__(self) -> None:
        self._database = sqlite3.connect("")  # a temporary file, gone when it is closed
        self._database.execute("CREATE TABLE seen (key TEXT PRIMARY KEY) WITHOUT ROWID")

    def __contains__(self, key: str) -> bool:
        return bool(self._database.execute("SELECT 1 FROM seen WHERE key = ?", (key,)).fetchone())

    def add(self, key: str) -> bool:
        """Whether the key is new."""
        return bool(self._database.execute("INSERT OR IGNORE INTO seen VALUES (?)", (key,)).rowcount)

    def close(self) -> None:
        self._database.close()
