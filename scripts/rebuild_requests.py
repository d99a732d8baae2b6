#!/usr/bin/env python3
"""Write request N of a format 2 run to OUTPUT_FOLDER/N.json, byte for byte. See docs/runs.md."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def records(log: Path) -> list[dict[str, Any]]:
    # A last line with no line feed was cut off, and does not count.
    return [json.loads(line)["record"] for line in log.read_bytes().split(b"\n")[:-1]]


def conversation(run: Path, name: str) -> Iterator[bytes | None]:
    """Yield the requests of a conversation and its subagents, and None where it waits for a plan."""
    previous = b""
    for record in records(run / "conversations" / f"{name}.jsonl"):
        if "request" in record:
            pieces = record["request"]["pieces"]
            body = b"".join(p.encode() if isinstance(p, str) else previous[p[0] : p[1]] for p in pieces)
            if "summarizes" not in record["request"]:
                previous = body
            yield body
        elif "started" in record:
            for subagent in record["started"]["ids"]:
                yield from conversation(run, subagent)
        elif "job_ended" in record:
            yield None


def requests(run: Path) -> Iterator[bytes]:
    waiting: Iterator[bytes | None] = iter(())
    for record in records(run / "context.jsonl"):
        if "started" in record or "job_ended" in record:
            current = conversation(run, record["started"]["id"]) if "started" in record else waiting
            for body in current:
                if body is None:
                    # The user's conversation goes on at the run's next job_ended.
                    waiting = current
                    break
                yield body


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("Usage: rebuild_requests.py RUN_FOLDER OUTPUT_FOLDER")
    output = Path(sys.argv[2])
    output.mkdir(parents=True, exist_ok=True)
    for number, request in enumerate(requests(Path(sys.argv[1])), start=1):
        (output / f"{number}.json").write_bytes(request)
