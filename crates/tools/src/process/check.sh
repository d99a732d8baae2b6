# shellcheck shell=bash
# Runs the script in $script one whole command at a time, and stops at the first that fails.
# `set -e` alone would pass over `false && true` and `! true` unless they came last.
# A pipe fails if any part of it does, except in the lines whose numbers are in $last_decides.
set -e
pending=
coppice_line=0
pipefail=-o
while IFS= read -r line <&9; do
    pending="$pending$line
"
    coppice_line=$((coppice_line + 1))
    case " ${last_decides:-} " in *" $coppice_line "*) pipefail=+o ;; esac
    case $line in *\\) continue ;; esac
    if [ -z "$("$0" -n -c "$pending" 2>&1)" ]; then
        # Some shells other than bash lack the option.
        if (set -o pipefail) 2>/dev/null; then set "$pipefail" pipefail; fi
        eval "$pending" 9<&-
        pending=
        pipefail=-o
    fi
done 9<<SCRIPT
${script:?}
SCRIPT
eval "$pending"
