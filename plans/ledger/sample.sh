#!/bin/sh
# Prints one month of made-up payments.
awk -v month="$1" 'BEGIN {
    for (row = 1; row <= 40; row++) {
        kind = (row * month) % 9 == 4 ? "refund" : "sale"
        printf "2026-%02d-%02d,c%d,%s,%d.%02d\n", month, row % 28 + 1, row * month % 97, kind, row * 7 % 90, row * month * 13 % 100
    }
}'
