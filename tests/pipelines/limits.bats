#!/usr/bin/env bats
# Past each limit the refusal is clear, in a gigabyte. Below it, large shapes of input stay cheap.
# shellcheck disable=SC2016,SC2154 # awk expands them, and run sets stderr
# Seconds: 10

load ../support/common

# capped COMMAND...: with a gigabyte, and a minute of the processor, which only runaway work would use up.
# ASan reserves terabytes of addresses, so there the cap is on each allocation and on the memory in use.
capped() (
    ulimit -t 60
    if grep -q __asan_init "$BUILD/bin/ps-tally"; then
        export ASAN_OPTIONS=${ASAN_OPTIONS-}:max_allocation_size_mb=1000:hard_rss_limit_mb=2000
    else
        ulimit -v 1000000
    fi
    "$@"
)

# refused TEXT COMMAND...
refused() {
    local status=0
    capped "${@:2}" >/dev/null 2>said || status=$?
    cut -c -300 said | tail -n 3
    [ "$status" -eq 1 ]
    grep -qF -- "$1" said
}

# lines STATEMENTS: runs awk, where put(TICK, TID, STACK) writes a sample. Thread 1 is the main one.
lines() {
    awk -v OFS='\t' 'function put(tick, tid, stack) {
        print tick, tick * 1000, tick, tid, tid == 1 ? "m" : "-", "0x00401500", "-", "-", stack == "-" ? "-" : 0, stack
    } BEGIN { '"$1"' }'
}

resolve=(ps-resolve --image "$EXAMPLE/lantern.exe")

@test "the manual gives every limit" {
    sed -n '/^.Sh LIMITS/,/^.Sh SEE/p' "$ROOT/man/profstream.7" | tr -d , >section
    sed -nE 's/^ +PS_MAX_([A-Z_]+) = ([0-9]+)( << ([0-9]+))?,.*/\1 \2 \4/p' "$ROOT/include/profstream/base/limits.h" >limits
    [ "$(wc -l <limits)" -eq "$(grep -c PS_MAX_ "$ROOT/include/profstream/base/limits.h")" ]
    while read -r name number shift; do
        case $shift in 10) number+=' KiB' ;; 20) number+=' MiB' ;; 30) number+=' GiB' ;; esac
        grep -qw "$number" section || { echo "$name, $number" && false; }
    done <limits
}

@test "an endless line is refused by every reader of text" {
    refused 'limit of 16 MiB' ps-tally <(tr '\0' 1 </dev/zero)
    refused 'limit of 16 MiB' ps-functions <(echo 1000 10 f && tr '\0' 1 </dev/zero)
    refused 'limit of 16 MiB' "${resolve[@]}" /dev/zero
    refused '/dev/zero:1: ' "${resolve[@]}" --functions /dev/zero <(lines 'put(0, 1, "-")')
}

@test "endless threads, captures, modules and code ranges are refused" {
    refused 'threads than the limit of 65536' ps-fold <(lines 'for (;;) put(0, ++n, "a")')
    refused 'captures than the limit of 100000' ps-fold <(lines 'for (;;) { print "#profstream 1"; put(0, 1, "a") }')
    refused 'modules than the limit of 4096' ps-fold <(lines 'for (;;) printf "#module base=0x%x size=0x1 name=m\n", ++n')
    refused 'limit of 4096' "${resolve[@]}" <(lines 'for (;;) printf "#code start=0x%x end=0x%x\n", n += 2, n + 1')
}

@test "endless new functions are refused, whether long names or many threads fill the table" {
    refused 'limit of 256 MiB' ps-tally <(lines 'for (name = "f"; length(name) < 30000;) name = name name
        for (;;) put(++n, 1, n name)')
    refused 'limit of 256 MiB' ps-diff /dev/null <(lines 'for (;; n++) put(int(n / 500), 1 + n % 500, "f" int(n / 500))')
}

@test "a list with too many functions, or too long a name, is refused" {
    refused 'limit of 2000000' ps-functions <(lines 'for (;;) printf "%x 10 f\n", n += 16')
    refused 'limit of 65536' ps-functions <(printf '1000 10 f%065536d\n' 0)
}

@test "an endless LLVM profile is refused" {
    refused 'limit of 512 MiB' ps-profdata <("$ROOT/tests/support/write-profdata" 13 <<<'main 1 1' && cat /dev/zero)
}

@test "too many images, and too long a catalogue, are refused" {
    read -ra images < <(printf -- '--image x %.0s' {1..4097} && echo)
    run -2 ps-resolve "${images[@]}"
    [[ $output == *4096* ]]
    lines 'print "build_id\tsha256\tlayout\tcode_version\trecipe_from"; for (; n <= 100000;) printf "b%d\t%064d\tl\tv\t\n", ++n, 0' >builds.tsv
    refused 'limit of 100000' ps-resolve --catalogue . --images . <(ps-decode "$EXAMPLE/lantern.samples")
}

@test "a header that claims huge counts allocates nothing for them" {
    local start=(s:M2SAMPLE 4:2 s:0123456789abcdefGHIJKLMNOPQRSTUV 4:0x400000 8:1000 4:4000 4:7)
    refused 'limit' ps-decode <(pack "${start[@]}" 4:0xffffffff)
    refused 'limit' ps-decode <(pack "${start[@]}" 4:1 4:7 4:0 4:0xffffffff)
    refused 'limit' ps-decode <(pack "${start[@]}" 4:1 4:7 4:0 4:0 4:0xffffffff)
    refused 'truncated' ps-functions <(head -n 3 "$EXAMPLE"/exports/*.functions.jsonl | sed 's/"functions":[0-9]*/&000000000000/')
    # The count of sections, and then the sizes of the first one.
    pe=$(od -An -tu4 -j60 -N4 "$EXAMPLE/lantern.exe")
    for patch in '6 2:0xffff' '256 4:0x7fff0000' '264 4:0x7fff0000'; do
        cp "$EXAMPLE/lantern.exe" huge.exe
        pack "${patch#* }" | dd of=huge.exe bs=1 seek=$((pe + ${patch% *})) conv=notrunc status=none
        run capped ps-functions --image huge.exe
        [[ $status == 0 || ($status == 1 && $output == 'ps-functions: huge.exe: '*) ]]
    done
}

@test "an image that claims 4 GiB buys no room for switch tables" {
    bigimage switches 2000000 5000000 big.exe
    header=$(od -An -tu4 -j 60 -N 4 big.exe)
    pack 4:0xf0000000 | dd of=big.exe bs=1 seek=$((header + 80)) conv=notrunc status=none
    capped ps-functions --image big.exe >found
    grep -q '^401000 ' found
}

@test "gaps of 10^18 ticks and frames cost nothing" {
    printf '%s\t%s\t%s\t1\tm\t0x00401500\t-\t-\t0\ta\n' 0 0 0 1 1000 9000000000000000000 \
        9000000000000000000 9000000000000000000 9000000000000000001 >gaps
    for tool in ps-tally ps-tick ps-why ps-calls 'ps-frames --svg svg' 'ps-diff gaps' 'ps-export -o '{a.pb,a.json}; do
        # shellcheck disable=SC2086 # the tool may have options
        capped $tool gaps >printed
        [[ $tool == ps-export* ]] || [ -s printed ]
    done
    [[ -s svg && -s a.pb && -s a.json ]]
    ps-frames gaps --format json | grep '"unseen_frames": *8999999999999999999'
}

@test "the longest samples, one after another, are resolved" {
    ps-decode "$EXAMPLE/lantern.samples" | awk -F'\t' -v OFS='\t' '/^#/ { print; next } n++ < 4 {
        count = split($8, words, ","); $8 = ""; for (i = 1; i < 8; i++) printf "%s\t", $i
        for (i = 0; i < 65535; i++) printf "%s%s", i ? "," : "", words[i % count + 1]
        print "\t-\t-" }' >raw
    [ "$(capped "${resolve[@]}" --recursion raw | ps-fold | awk '{ n += $NF } END { print n }')" -eq 4 ]
}

@test "slow frames too many for memory still come out slowest first" {
    # Frame N takes 1000 + N * 7919 mod 400009 microseconds, so no two are alike.
    awk 'BEGIN { for (n = 0; n < 400000; n++) {
        printf "%d\t%.0f\t%d\t1\tm\t0x00000001\t-\t-\t0\ta\n", n, us, n; us += 1000 + n * 7919 % 400009 } }' >stream
    capped ps-frames stream --slower-than 0 --format tsv 2>/dev/null | awk -F'\t' '
        NR > 1 && $1 < 399999 { us = 1000 + $1 * 7919 % 400009; if (n++ && us >= last) exit 1; last = us }
        END { if (n != 399999) exit 1 }'
}

@test "stacks too many for memory still count in full under --source" {
    need_command llvm-symbolizer
    echo 'int main(void) { return 0; }' >game.c
    cc -g -no-pie game.c -o game
    printf '0\t0\t-\t1\tm\t0x%s\t-\t-\t-\t-\n' "$(nm game | sed -n 's/ T main$//p')" | ps-resolve --image game |
        awk -F'\t' -v OFS='\t' '/^#/ { print; next } { $10 = "a;b;" $10
            for (n = 0; n < 200000; n++) { $1 = n; $8 = (1 + n % 500) "," (1 + int(n / 500)); print } }' >stream
    capped ps-annotate stream --source --function main --format tsv | grep $'^200000\t.*game.c'
    TMPDIR=none refused 'cannot keep a temporary file' ps-annotate stream --source --function main
}

@test "an image of nothing but returns is resolved, up to the limit" {
    "$ROOT/tests/stacks/patterns/big" returns 4000000 9000000
    capped ps-resolve --image big.exe one | grep -v '^#' | cut -f 10 | grep FUN_00401000
    bigimage returns 17000000 35000000 big.exe
    refused 'big.exe: more calls, jumps and returns than the limit of 16000000' ps-functions --image big.exe
}
