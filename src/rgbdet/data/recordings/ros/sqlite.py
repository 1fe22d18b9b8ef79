"""A ROS 2 bag's SQLite file, read as far as it goes."""

from __future__ import annotations

import sqlite3
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rgbdet.data.recordings.ros.chunked import Topic, ros2_type

MAGIC = b"SQLite format 3\0"


class SqliteFile:
    """`intact` turns false once something cannot be read."""

    def __init__(self, path: Path) -> None:
        # A recorder that was killed leaves its last messages in the write-ahead log. Without such
        # a log, `immutable` keeps SQLite from creating files beside the bag.
        mode = "mode=ro" if Path(f"{path}-wal").is_file() else "immutable=1"
        self._database = sqlite3.connect(
            f"{path.absolute().as_uri()}?{mode}", uri=True, check_same_thread=False
        )
        self.intact = True
        list(self._rows("SELECT 1 FROM topics"))  # Fails if the file is shorter than it states.
        self._database.execute("PRAGMA writable_schema = ON")  # Accepts such a file.
        rows = self._database.execute("SELECT id, name, type, serialization_format FROM topics")
        self._ids = {Topic(name, ros2_type(kind), form): id for id, name, kind, form in rows}

    def close(self) -> None:
        self._database.close()

    def topics(self) -> Counter[Topic]:
        counts = Counter(id for (id,) in self._rows("SELECT topic_id FROM messages NOT INDEXED"))
        return +Counter({topic: counts[id] for topic, id in self._ids.items()})

    def messages(self, topic: Topic) -> Iterator[tuple[int, memoryview]]:
        # One row a query: a cursor looks ahead, and loses its row if it meets damage there.
        query = (
            "SELECT id, timestamp, data FROM messages NOT INDEXED "
            "WHERE id > ? AND topic_id = ? ORDER BY id LIMIT 1"
        )
        last = -1
        while rows := list(self._rows(query, last, self._ids.get(topic))):
            ((last, time, data),) = rows
            yield time, memoryview(data if isinstance(data, bytes) else b"")

    def _rows(self, query: str, *values: object) -> Iterator[Any]:
        try:
            yield from self._database.execute(query, values)
        except sqlite3.DatabaseError:
            self.intact = False
