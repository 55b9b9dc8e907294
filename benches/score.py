#!/usr/bin/env python3
"""Score a retold binary through its public interface; see docs/quality.md."""

from __future__ import annotations

import argparse
import json
import uuid
from collections import defaultdict
from pathlib import Path

from conversations import prompts, work
from memory_file import memory_file
from store import Json, Result, Store, letters, mean, memory_block, read


def capture(store: Store, data: Path) -> Result:
    cases = {str(uuid.uuid4()): case for case in read(data / "capture.jsonl")}
    store.wait()
    for session, case in cases.items():
        turn = {"prompt_id": str(uuid.uuid4())}
        store.hook("UserPromptSubmit", session, session, prompt=case["prompt"], **turn)
        store.hook("Stop", session, session, last_assistant_message="OK.", stop_hook_active=False, **turn)
    store.wait()
    stored: dict[str, str] = defaultdict(str)
    for memory in store.json("list", "--all-projects"):
        if memory["kind"] != "episode":
            stored[memory["session"]] += memory["text"] + "\n"
    rows = [{**case, "stored": stored[session]} for session, case in cases.items()]

    def faithful(row: Json) -> bool:
        return bool(row["keep"]) and all(w.casefold() in row["stored"].casefold() for w in row["must_contain"])

    figures = {
        "precision": mean(row["keep"] for row in rows if row["stored"]),
        "recall": mean(faithful(row) for row in rows if row["keep"]),
        "recall_zh": mean(faithful(row) for row in rows if row["keep"] and row["lang"] == "zh"),
    }
    return figures, [row for row in rows if (not faithful(row) if row["keep"] else row["stored"])]


def pairs(store: Store, data: Path) -> Result:
    cases = read(data / "pairs.jsonl")
    for side in ("first", "second"):
        for number, case in enumerate(cases):
            store.run("remember", "--", case[side], project=f"pair{number}")
        store.wait()
    for number, case in enumerate(cases):
        active = case["active"] = [m["text"] for m in store.json("list", project=f"pair{number}")]
        case["ok"] = len(active) == (2 if case["relation"] == "distinct" else 1)
        if case["ok"] and case["relation"] == "supersedes":
            case["ok"] = case["new_marker"] in active[0] and case["old_marker"] not in active[0]
    figures = {r: mean(c["ok"] for c in cases if c["relation"] == r) for r in ("duplicate", "supersedes", "distinct")}
    return figures, [case for case in cases if not case["ok"]]


def inject(store: Store, data: Path) -> Result:
    memories, queries = read(data / "memories.jsonl"), read(data / "queries.jsonl")
    store.load(memories)
    for query in queries:
        context = memory_block(store.hook("UserPromptSubmit", str(uuid.uuid4()), query["project"], prompt=query["query"]))
        seen = letters(context)
        sent = query["sent"] = [m["key"] for m in memories if letters(m["text"])[:30] in seen]
        query["ok"] = bool(set(sent) & set(query["relevant"])) if query["relevant"] else not context
    figures = {
        "hit": mean(q["ok"] for q in queries if q["relevant"]),
        "silent": mean(q["ok"] for q in queries if not q["relevant"]),
        "items": mean(len(q["sent"]) for q in queries if q["relevant"]),
    }
    return figures, [query for query in queries if not query["ok"]]


def recall(store: Store, data: Path) -> Result:
    memories = read(data / "memories.jsonl")
    queries = [query for query in read(data / "queries.jsonl") if query["relevant"]]
    text = {(m["project"], m["key"]): letters(m["text"]) for m in memories}
    store.load(memories)
    for query in queries:
        hits = store.json("search", "--limit", "10", "--", query["query"], project=query["project"])
        found = [letters(hit["text"]) for hit in hits]
        for k in (5, 10):
            query[f"at{k}"] = mean(text[query["project"], key] in found[:k] for key in query["relevant"])
    figures = {f"recall_at_{k}": mean(query[f"at{k}"] for query in queries) for k in (5, 10)}
    return figures, [query for query in queries if not query["at10"]]


TASKS = {task.__name__: task for task in (capture, pairs, inject, recall, prompts, work, memory_file)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("data", type=Path)
    parser.add_argument("--set", action="append", default=[], metavar="LINE", help="a line for config.toml")
    parser.add_argument("--misses", action="store_true", help="list the failures first")
    args = parser.parse_args()
    with Store(args.binary, args.set) as store:
        figures, misses = TASKS[args.task](store, args.data)
    for miss in misses if args.misses else []:
        print(json.dumps(miss, ensure_ascii=False))
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
