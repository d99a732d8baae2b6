#!/bin/sh
passed=0
failed=0

expect() {
    actual=$(printf '%b' "$3" | sh ledger.sh)
    if [ "$actual" = "$2" ]; then
        passed=$((passed + 1))
    else
        failed=$((failed + 1))
        echo "FAIL: $1: expected $2, got $actual"
    fi
}

expect "no payments" 0 ''
expect "whole amounts" 1500 'd,a,sale,10.00\nd,b,sale,5.00\n'
expect "cents are exact" 1999 'd,a,sale,19.99\n'
expect "refunds are subtracted" 700 'd,a,sale,10.00\nd,a,refund,3.00\n'

echo "$passed passed, $failed failed"
[ "$failed" -eq 0 ]
