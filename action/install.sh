#!/usr/bin/env bash
# Installs the Coppice of this checkout as FOLDER/bin/agent: from its release, or else by building it.
# Usage: action/install.sh REPOSITORY_URL REF FOLDER
# It keeps to bash 3.2 and BSD tools, which is what macOS has.
set -euo pipefail
repository=${1%.git} ref=$2 folder=$3
root=$(cd "$(dirname "$0")/.." && pwd)
[ ! -x "$folder/bin/agent" ] || exit 0

version=$(sed -n 's/^version = "\(.*\)"/\1/p' "$root/Cargo.toml")
case $(uname -sm) in
"Linux x86_64") target=x86_64-unknown-linux-gnu ;;
"Linux aarch64") target=aarch64-unknown-linux-gnu ;;
"Darwin arm64") target=aarch64-apple-darwin ;;
*) target=other ;;
esac
name=coppice-$version-$target
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# A later commit has the same version as the release before it, and may do more.
is_released() {
    [ "$ref" = "v$version" ] ||
        git ls-remote "$repository" "refs/tags/v$version" "refs/tags/v$version^{}" | cut -f1 | grep -xF -e "$ref" >/dev/null
}
download() {
    curl --fail --silent --show-error --location --retry 3 --output "$scratch/$1" "$repository/releases/download/v$version/$1"
}

if is_released && download "$name.tar.gz"; then
    download "$name.tar.gz.sha256"
    (cd "$scratch" && shasum -a 256 --check "$name.tar.gz.sha256")
    tar -xzf "$scratch/$name.tar.gz" -C "$scratch"
    mkdir -p "$folder/bin"
    mv "$scratch/$name/agent" "$folder/bin/agent"
else
    echo "There is no release archive of this commit for this machine, so Coppice is built." >&2
    rust=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' "$root/Cargo.toml")
    rustup toolchain install "$rust" --profile minimal
    # Cargo would obey the .cargo/config.toml of the project that the job has checked out.
    cd "$root" && cargo "+$rust" install --locked --path crates/cli --root "$folder"
fi
