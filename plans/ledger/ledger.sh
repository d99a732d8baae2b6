#!/bin/sh
# Prints the total, in cents, of the payments on standard input.
awk -F, '
    { cents = int($4 * 100) }
    { total += cents }
    END { print total + 0 }
'
