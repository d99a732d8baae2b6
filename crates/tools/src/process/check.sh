# shellcheck shell=sh
# Runs the script in $script one whole command at a time, and stops at the first that fails.
# `set -e` alone would pass over `false && true` and `! true` unless they came last.
set -e
pending=
while IFS= read -r line <&9; do
    pending="$pending$line
"
    case $line in *\\) continue ;; esac
    if [ -z "$("$0" -n -c "$pending" 2>&1)" ]; then
        eval "$pending" 9<&-
        pending=
    fi
done 9<<SCRIPT
${script:?}
SCRIPT
eval "$pending"
