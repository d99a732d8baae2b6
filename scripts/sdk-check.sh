#!/usr/bin/env bash
# Checks requests against the vendors' types, and runs MCP servers made with the official SDKs.
# The versions are fixed, so that a vendor's release cannot fail an unrelated change.
set -euo pipefail
cd "$(dirname "$0")/.."

export SDK_FOLDER=$PWD/target/sdks
python3 -m venv "$SDK_FOLDER"
"$SDK_FOLDER/bin/pip" install --quiet anthropic==2.25.0 openai==3.77.0 mcp==2.4.1 jsonschema
npm install --silent --no-audit --no-fund --prefix "$SDK_FOLDER" \
    @modelcontextprotocol/server@2.6.0 @modelcontextprotocol/node@2.1.2 zod@4
cargo test --locked --workspace --test end-to-end -- --ignored sdks::
