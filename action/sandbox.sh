#!/usr/bin/env bash
# Ubuntu 24.04 lets only programs with an AppArmor profile use user namespaces. This gives one to the agent alone.
# Usage: action/sandbox.sh PATH_OF_AGENT
set -euo pipefail
[ "$(cat /proc/sys/kernel/apparmor_restrict_unprivileged_userns 2>/dev/null)" = 1 ] || exit 0

sudo tee /etc/apparmor.d/coppice >/dev/null <<PROFILE
abi <abi/4.0>,
profile coppice "$(realpath "$1")" flags=(unconfined) {
  userns,
}
PROFILE
sudo apparmor_parser --replace /etc/apparmor.d/coppice
