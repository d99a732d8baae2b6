#!/bin/sh
# Without a template, the mktemp of macOS ignores TMPDIR and uses the folder that all of the user's
# programs share, which commands may not write. This gives it a template in TMPDIR.

for word; do
    shift
    case $word in
    --directory) word=-d ;;
    --dry-run) word=-u ;;
    --quiet) word=-q ;;
    esac
    set -- "$@" "$word"
done

flags='' prefix=tmp
while getopts :dqut: option; do
    case $option in
    d | q | u) flags=$flags$option ;;
    t) prefix=$OPTARG ;;
    *) exec /usr/bin/mktemp "$@" ;;
    esac
done
[ "$OPTIND" -gt $# ] || exec /usr/bin/mktemp "$@"
exec /usr/bin/mktemp ${flags:+"-$flags"} "${TMPDIR:-/tmp}/$prefix.XXXXXXXXXX"
