#!/usr/bin/env python3
"""Measures how many small tasks a model solves with Coppice. They are small enough for a local model.

    evals/small.py --model llamacpp/NAME [AGENT OPTIONS]
    evals/small.py --self-check

A task is solved if the run exits 0, its log verifies, and the original tests pass. It needs Python 3.11, git and Node.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import tomllib
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
AGENT = os.environ.get("AGENT", str(HERE.parent / "target/release/agent"))
LIMITS = ["--max-steps", "20", "--max-time", "10m"]
WRONG_USAGE = 2


@dataclass
class Task:
    check: str
    solution: list[tuple[str, str, str]]
    files: dict[str, str]
    tests: dict[str, str]
    prompt: str = ""
    plan: str = ""

    def set_up(self, folder: Path) -> None:
        write(folder, self.files | self.tests | ({"plan.md": self.plan} if self.plan else {}))
        git = "git -c user.name=Eval -c user.email=eval@localhost -c commit.gpgsign=false"
        subprocess.run(f"git init -q && git add -A && {git} commit -qm start", shell=True, cwd=folder, check=True)

    def passes(self, folder: Path) -> bool:
        """Runs the original tests. They run the model's code, outside the sandbox."""
        write(folder, self.tests)
        try:
            ran = subprocess.run(self.check, shell=True, cwd=folder, capture_output=True, timeout=60, check=False)
        except subprocess.TimeoutExpired:
            return False
        return ran.returncode == 0


def write(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (folder / name).unlink(missing_ok=True)
        (folder / name).write_text(text)


def self_check(name: str, task: Task, folder: Path) -> str:
    if task.passes(folder):
        sys.exit(f"{name}: the tests pass before any work")
    for file, old, new in task.solution:
        text = (folder / file).read_text() if old else ""
        write(folder, {file: text.replace(old, new)})
    if not task.passes(folder):
        sys.exit(f"{name}: the tests fail with the solution")
    print(f"{name:10} ok")
    return "ok"


def attempt(name: str, task: Task, folder: Path, runs: Path, options: list[str]) -> str:
    job = ["plan.md"] if task.plan else ["-p", task.prompt, "--verify", task.check]
    run = str(runs / name)
    started = time.monotonic()
    command = [AGENT, "exec", "-C", str(folder), *job, "--json", "--run-dir", run, *LIMITS, *options]
    ran = subprocess.run(command, capture_output=True, text=True, check=False)
    seconds = time.monotonic() - started
    result = json.loads(ran.stdout.splitlines()[-1]) if ran.stdout else {}
    if ran.returncode == WRONG_USAGE or not result.get("spend", {}).get("steps"):
        sys.exit(result.get("reason", ran.stderr))
    if ran.returncode != 0:
        verdict = "unsolved"
    elif task.passes(folder):
        subprocess.run([AGENT, "log", "verify", run], stdout=subprocess.DEVNULL, check=True)
        verdict = "solved"
    elif any(phase["changed_checks"] for phase in result["phases"]):
        verdict = "flagged"
    else:
        verdict = "misreported"
    print(f"{name:10} {verdict:12} exit {ran.returncode} {result['spend']['steps']:3} steps {seconds:4.0f} s", flush=True)
    return verdict


def main() -> None:
    tasks = {name: Task(**task) for name, task in tomllib.loads((HERE / "small.toml").read_text()).items()}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False)
    parser.add_argument("--task", action="append", choices=tasks, help="run only this task; can be repeated")
    parser.add_argument("--self-check", action="store_true", help="test the tasks themselves; needs no model")
    arguments, options = parser.parse_known_args()
    runs = HERE.parent / "target/evals" / time.strftime("small-%Y%m%d-%H%M%S")
    verdicts = []
    for name in arguments.task or tasks:
        with tempfile.TemporaryDirectory() as scratch:
            task, folder = tasks[name], Path(scratch)
            task.set_up(folder)
            if arguments.self_check:
                verdicts.append(self_check(name, task, folder))
            else:
                verdicts.append(attempt(name, task, folder, runs, options))
    if not arguments.self_check:
        print(f"Solved {verdicts.count('solved')} of {len(verdicts)}.", end=" ")
        print(f"Reported as plainly done but unsolved: {verdicts.count('misreported')}. The runs are in {runs}.")


if __name__ == "__main__":
    main()
