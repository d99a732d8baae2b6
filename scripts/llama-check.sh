#!/usr/bin/env bash
# Runs the binary against a real llama.cpp server, on each API: a streamed reply, a tool call that the model makes and
# its result, and recovery from a real overflow. It proves the protocol, not the model.
#
# Usage: scripts/llama-check.sh LLAMA_SERVER MODEL.gguf      (SmolLM2-135M-Instruct is enough)
set -euo pipefail

server=${1:?give the path of llama-server} model=${2:?give the path of a GGUF model}
root=$(cd "$(dirname "$0")/.." && pwd)
agent=${AGENT:-$root/target/release/agent} port=${PORT:-18082} scratch=$(mktemp -d)
export XDG_STATE_HOME=$scratch/state XDG_CONFIG_HOME=$scratch/config

"$server" -m "$model" --host 127.0.0.1 --port "$port" --jinja --chat-template-file "$root/scripts/tools.jinja" \
    -c 4096 -np 1 -n 48 --temp 0 >"$scratch/server.log" 2>&1 &
trap 'kill $!; rm -rf "$scratch"' EXIT
curl -fsS --retry 60 --retry-delay 1 --retry-all-errors "http://127.0.0.1:$port/health" >/dev/null 2>&1

mkdir "$scratch/project" && cd "$scratch/project"
for name in util main conf calc; do echo "x = '$name'" >"$name.py"; done
for part in 1 2 3 4; do seq "${part}000" "${part}280" >"data$part.txt"; done

# Each line of input is one message. A limit on steps may stop a turn, which is no fault here.
talk() {
    "$agent" --model llamacpp/model --base-url "http://127.0.0.1:$port/v1" --api "$api" --max-steps 2 \
        --run-dir "$scratch/$api-$1" "${@:2}" >"$scratch/$api-$1.txt" 2>&1 || true
    "$agent" log verify "$scratch/$api-$1" >/dev/null
}

failures=0
expect() {
    if grep -Pzq "$3" "$scratch/$api-$2/conversations/1.jsonl"; then
        echo "$api: $1: ok"
    else
        echo "$api: $1: FAILED" && cat "$scratch/$api-$2.txt"
        failures=$((failures + 1))
    fi
}

for api in chat responses messages; do
    # The attached files are three like exchanges, which a tiny model needs before it makes a call of its own.
    printf 'Read %s\n' @util.py @main.py @conf.py calc.py | talk call
    expect "the window comes from the server" call '"window":4096'
    expect "a streamed reply, with usage" call '"reply":\{"text":"[^"].*"usage":\{"input":[1-9]'
    expect "a tool call and its result" call '"reply":.*"name":"read_file".*\n.*"text":"x = .*\n(.*"edit".*\n)*.*"request".*\n.*"reply"'

    printf 'Read %s\n' @data1.txt @data2.txt @data3.txt @data4.txt | talk overflow --window 16000
    expect "recovery from an overflow" overflow '"edit":"ceiling".*\n(.*"edit".*\n)+.*"request".*\n.*"reply"'
done
exit "$((failures > 0))"
