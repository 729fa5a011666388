"""Replies kept across runs."""

import sqlite3
from contextlib import suppress
from pathlib import Path

from agentbench.core.model import Reply

REPLY_CACHE_FILE = "replies.db"


class ReplyCache:
    """Replies by the digest of their request. One that cannot be read or written only costs calls: it never raises."""

    def __init__(self, path: Path) -> None:
        self._db: sqlite3.Connection | None = None
        with suppress(OSError, sqlite3.Error):
            path.parent.mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(path, timeout=1, isolation_level=None, check_same_thread=False)
            self._db.executescript(
                "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL;"
                "CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, reply TEXT) WITHOUT ROWID"
            )

    def get(self, key: str) -> Reply | None:
        if self._db is None:
            return None
        try:
            row = self._db.execute("SELECT reply FROM replies WHERE key = ?", (key,)).fetchone()
            return Reply.model_validate_json(row[0]) if row else None
        except (sqlite3.Error, ValueError):
            return None

    def put(self, key: str, reply: Reply) -> None:
        if self._db:
            with suppress(sqlite3.Error):
                content = reply.model_dump_json(exclude_defaults=True)
                self._db.execute("INSERT OR REPLACE INTO replies VALUES (?, ?)", (key, content))

    def close(self) -> None:
        if self._db:
            self._db.close()
