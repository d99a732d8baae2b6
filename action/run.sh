#!/usr/bin/env bash
# Runs Coppice in a CI job. docs/ci.md lists the variables that it reads.
exec "${COPPICE_AGENT:-agent}" ci run
