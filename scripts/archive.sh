#!/usr/bin/env bash
# Builds the release archive for this machine, and prints its path. Usage: scripts/archive.sh [FOLDER]
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
mkdir -p "${1:-$root/target/dist}"
output=$(cd "${1:-$root/target/dist}" && pwd) profile=${PROFILE:-release}
cd "$root"

cargo build --locked --workspace --profile "$profile" >&2
binary=${CARGO_TARGET_DIR:-target}/${profile/dev/debug}/agent
name=coppice-$("$binary" --version | cut -d' ' -f2)-$(rustc -vV | sed -n 's/^host: //p')

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir "$stage/$name"
cp -R "$binary" README.md CHANGELOG.md LICENSE-* docs "$stage/$name"
tar -czf "$output/$name.tar.gz" -C "$stage" "$name"
(cd "$output" && shasum -a 256 "$name.tar.gz" >"$name.tar.gz.sha256")
echo "$output/$name.tar.gz"
