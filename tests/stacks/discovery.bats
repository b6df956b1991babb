#!/usr/bin/env bats
# Finding functions with no list: each start is checked against the linker's or the generator's own record.
# shellcheck disable=SC2154 # patterns.bash sets image
load ../support/common
load ../support/patterns

# misplaced IMAGE: for rows of an address and the start of its function, in hex, print those that ps-resolve
# puts in another function.
misplaced() {
    cat >probes
    [[ -s probes ]]
    awk '{ printf "%d\t0\t-\t1\t-\t0x%s\t-\t-\t-\t-\n", NR, $1 }' probes | ps-resolve --image "$1" 2>messages |
        grep -v '^#' | cut -f 10 >labels
    [[ $(wc -l <labels) == "$(wc -l <probes)" ]]
    paste probes labels | awk '{ found = $NF; gsub(/^FUN_0*|^\(0x|\)$/, "", found) } found != $2'
}

# Prints the first and the last byte of each function, from rows of a start in hex and a size.
both_ends() {
    python3 -c '
import sys
for row in sys.stdin:
    start, size = row.split()[:2]
    start = int(start, 16)
    print(f"{start:x} {start:x}\n{start + int(size) - 1:x} {start:x}")'
}

sizes() {
    jq -r 'select(.kind == "function" and .size > 0) | "\(.va) \(.size)"' "$1"
}

@test "every function of the pattern images is found, with its pieces" {
    need_command i686-w64-mingw32-as
    need_command x86_64-w64-mingw32-as
    build_images 32 64
    for bits in 32 64; do
        use_image "$bits"
        # A label in a function's middle is a return address or an IP. The first pass reads the starts.
        awk 'NR == FNR { start[$1] = $2; next }
            $1 !~ /\.(end|piece_end|handler|finally|in_finally)$/ { sub(/\..*/, "", $1); print $2, start[$1] }' \
            "$image/symbols" <(grep -v '^\(fatal\|quit\)\.ret' "$image/symbols") |
            misplaced "$image/game.exe" >wrong
        run -1 grep . wrong
    done
}

@test "every function of a generated game is found, from its first byte to its last" {
    bigimage game 500000 2000000 big.exe | both_ends | misplaced big.exe >wrong
    run -1 grep . wrong
}

@test "degenerate code is read without a crash" {
    for kind in returns calls random switches jumps; do
        "$ROOT/tests/stacks/patterns/big" "$kind" 100000 400000
        ps-resolve --image big.exe one >resolved
        [[ $(grep -vc '^#' resolved) == 1 ]]
    done
}

@test "95 in 100 of the starts in the example and the corpus are found" {
    need_shared
    for folder in "$EXAMPLE" "$SHARED"/corpus/{arena,ledger}; do
        sizes "$folder/exports/${folder##*/}.functions.jsonl" | both_ends | awk '$1 == $2' |
            misplaced "$folder/${folder##*/}.exe" >wrong
        echo "$folder: $(wc -l <wrong) of $(wc -l <probes)"
        (($(wc -l <wrong) * 20 <= $(wc -l <probes)))
    done
}
