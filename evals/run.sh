#!/usr/bin/env bash
# Measures task success with a live model. Each task puts one real fault into a copy of Coppice, tells the agent only
# the symptom, and is scored by the project's own tests, which the agent does not get. It runs under each policy.
#
# Usage: evals/run.sh --model PROVIDER/NAME [AGENT OPTIONS]    It costs money: at most $2 for each of 15 runs.
#        evals/run.sh --self-check                             Needs no model: each fault must fail its tests.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
output=$root/target/evals work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
rm -rf "$output" && mkdir -p "$output"
(cd "$root" && cargo build --quiet --locked --release --workspace)

fresh_copy() {
    find "$work" -mindepth 1 -maxdepth 1 ! -name target -exec rm -rf {} +
    git -C "$root" archive HEAD | tar -xm -C "$work" --exclude evals
}

passes() {
    git -C "$root" archive HEAD "crates/$1/tests" | tar -xm -C "$work"
    (cd "$work" && cargo test --quiet --locked --package "coppice-$1" >/dev/null 2>&1)
}

# Each line of tasks.tsv is a name, a crate, a file, a sed command that makes the fault, and the symptom.
while IFS=$'\t' read -r -u 3 name crate file fault symptom; do
    for policy in cached eager off; do
        fresh_copy
        if [ "${1:-}" = --self-check ]; then
            passes "$crate" || { echo "$name: the tests fail without the fault" && exit 1; }
        fi
        sed -i.before "$fault" "$work/crates/$crate/src/$file" && rm "$work/crates/$crate/src/$file.before"
        if [ "${1:-}" = --self-check ]; then
            ! passes "$crate" || { echo "$name: the tests pass with the fault" && exit 1; }
            echo "$name: ok" && break
        fi
        rm -r "${work:?}/crates/$crate/tests"
        # The window is small, so that tasks of this size have to prune.
        "$root/target/release/agent" exec -C "$work" --prompt "Fix this in crates/$crate: $symptom" --policy "$policy" \
            --window 24000 --max-steps 80 --max-cost 2 --run-dir "$output/$name-$policy" "$@" \
            >"$output/$name-$policy.txt" 2>&1 || [ $? != 2 ] || { cat "$output/$name-$policy.txt" && exit 2; }
        passes "$crate" && verdict=solved || verdict=failed
        printf '%-12s %-7s %-7s %s\n' "$name" "$policy" "$verdict" "$(sed -n 's/^run .*: //p' "$output/$name-$policy.txt")"
    done
done 3<"$root/evals/tasks.tsv"
