#!/usr/bin/env bash
# Checks Coppice against other projects' own code: the vendors' request types, the official MCP and ACP
# SDKs, Harbor, a browser, and GitHub's descriptions with gh and glab.
# The versions are fixed, so that their releases cannot fail an unrelated change.
set -euo pipefail
cd "$(dirname "$0")/.."

export SDK_FOLDER=$PWD/target/sdks
python3 -m venv "$SDK_FOLDER"
"$SDK_FOLDER/bin/pip" install --quiet anthropic==2.25.0 openai==3.79.0 mcp==2.4.1 jsonschema
npm install --silent --no-audit --no-fund --prefix "$SDK_FOLDER" \
    @modelcontextprotocol/server@2.6.0 @modelcontextprotocol/node@2.1.3 zod@4 @agentclientprotocol/sdk@2.16.1 ajv@8 \
    playwright-core@1.66.1 @octokit/openapi@24.0.0 @octokit/openapi-webhooks@12.1.0 @octokit/graphql-schema@16.0.0 graphql@16
{ command -v gh && command -v glab; } >/dev/null || [ -x "$SDK_FOLDER/forges/bin/glab" ] ||
    micromamba create --quiet --yes --prefix "$SDK_FOLDER/forges" --channel conda-forge gh glab
command -v unzip >/dev/null || { apt-get update -qq && apt-get install -qq --yes unzip; }

find_browser() { command -v chromium || command -v google-chrome; }
find_browser >/dev/null ||
    { apt-get update -qq && apt-get install -qq --yes --no-install-recommends chromium fonts-dejavu-core; }
BROWSER_PROGRAM=$(find_browser)
export BROWSER_PROGRAM

# Harbor needs Python 3.12. Its later releases depend on harbor-framework-client, which could not be installed.
harbor=$SDK_FOLDER/harbor
if python3 -c 'import sys; sys.exit(sys.version_info < (3, 12))'; then
    python3 -m venv "$harbor"
elif [ ! -x "$harbor/bin/python" ]; then
    micromamba create --quiet --yes --prefix "$harbor" --channel conda-forge python=3.13 pip
fi
"$harbor/bin/pip" install --quiet --no-compile harbor==0.26.0 mypy
"$harbor/bin/mypy" --strict --follow-untyped-imports --cache-dir "$harbor/mypy" evals/harbor_agent.py

[ "${1:-}" != --install-only ] || exit 0
cargo test --locked --workspace --test end-to-end -- --ignored sdks:: report:: bot::
