"""The same memories in retold, and as one MEMORY.md that Claude Code cuts at its limit."""

from __future__ import annotations

import random
import uuid
from pathlib import Path

from store import Json, Result, Store, letters, mean, memory_block, read

LINES, CHARACTERS = 200, 25_000
SIZES = (60, 300, 1000)
FILLERS = Path(__file__).parent.parent / "actors/models/training/relevance"


def memory_file(store: Store, data: Path) -> Result:
    """Each project is filled up with memories of other invented projects, in random order."""
    memories, queries, rng = read(data / "memories.jsonl"), read(data / "queries.jsonl"), random.Random(0)
    rows = [row.split("\t") for path in sorted(FILLERS.iterdir()) for row in path.read_text("utf-8").splitlines()]
    fillers = [row[2] for row in rows if row[0] == "memory"]
    text = {(m["project"], m["key"]): letters(m["text"])[:30] for m in memories}

    def delivers(query: Json, side: str) -> bool:
        return any(text[query["project"], key] in letters(query[side]) for key in query["relevant"])

    figures = {}
    for size in SIZES:
        for project in sorted({query["project"] for query in queries}):
            own, name = [m["text"] for m in memories if m["project"] == project], f"{project}-{size}"
            texts = rng.sample(own + rng.sample(fillers, size - len(own)), size)
            store.load({"project": name, "text": text} for text in texts)
            for query in (query for query in queries if query["project"] == project):
                query["file"] = "\n".join(f"- {text}" for text in texts[:LINES])[:CHARACTERS]
                query["retold"] = memory_block(store.hook("UserPromptSubmit", str(uuid.uuid4()), name, prompt=query["query"]))
        for side in ("file", "retold"):
            figures[f"{side}_delivers_{size}"] = mean(delivers(query, side) for query in queries if query["relevant"])
            figures[f"{side}_tokens_{size}"] = mean(tokens(query[side]) for query in queries)
    return figures, []


def tokens(text: str) -> float:
    """retold's own estimate, for ASCII and Chinese."""
    return sum(0.3 if c.islower() or c == " " else 0.6 if c.isascii() else 1.3 for c in text)
