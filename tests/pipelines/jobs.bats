#!/usr/bin/env bats
# Resolving on several threads changes nothing but the speed.
# shellcheck disable=SC2154 # run sets stderr
load ../support/common

PROGRAM=(--image "$EXAMPLE/lantern.exe" --exports "$EXAMPLE/exports")

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    stretch "$EXAMPLE/lantern.samples" 30000 >long.samples
    ps-decode long.samples >raw
}

setup() {
    common_setup
    ln -s "$BATS_FILE_TMPDIR"/{long.samples,raw} .
}

@test "any number of jobs gives the same stream, with joined captures and notes among the samples" {
    awk '{ print } NR % 997 == 0 { print "#mine line=" NR } NR % 9001 == 0 { print "#thread tid=" $4 }' raw raw >noted
    ps-resolve --jobs 1 "${PROGRAM[@]}" noted >one
    [ "$(grep -vc '^#' one)" -eq 60000 ]
    for jobs in 2 5; do
        ps-resolve --jobs "$jobs" "${PROGRAM[@]}" noted | cmp one -
        cat <noted | ps-resolve --jobs "$jobs" "${PROGRAM[@]}" | cmp one -
    done
}

@test "any number of jobs gives the same report" {
    ps-report --jobs 1 "${PROGRAM[@]}" long.samples >one
    grep -q Render_Scene one
    ps-report --jobs 4 "${PROGRAM[@]}" long.samples | cmp one -
}

@test "modules that are analysed on several threads give the same stream" {
    ps-record --hz 1000 -o recorded -- python3 -c 'import json, zlib
for i in range(3000): zlib.compress(json.dumps(list(range(200))).encode())'
    awk '{ for (i = 0; i < (/^#/ ? 1 : 30); i++) print }' recorded >repeated
    ps-resolve -a --jobs 1 repeated >one
    [ "$(grep -c '^#image' one)" -ge 3 ]
    ps-resolve -a --jobs 4 repeated | cmp one -
}

@test "a fault that another thread finds names its line, and all before it is delivered" {
    awk -F '\t' -v OFS='\t' 'NR == 20000 { $8 = "xyz" } NR == 20100 { $0 = "junk" } 1' raw >damaged
    run -1 --separate-stderr ps-resolve --jobs 3 "${PROGRAM[@]}" damaged
    [[ $stderr == 'ps-resolve: damaged:20000: field 8 '* && $stderr != *$'\n'* ]]
    [ "$(grep -vc '^#' <<<"$output")" -eq "$(head -n 19999 raw | grep -vc '^#')" ]
}

@test "samples that have arrived are passed on while the input stays open" {
    mkfifo input
    ps-resolve --jobs 3 "${PROGRAM[@]}" <input >output 3>&- &
    exec 5>input
    head -n 5000 raw >&5
    # shellcheck disable=SC2016 # the inner shell expands them
    timeout 60 bash -o pipefail -c 'until [ "$(grep -vc "^#" output)" = "$1" ]; do sleep 0.05; done' - \
        "$(head -n 5000 raw | grep -vc '^#')"
    exec 5>&-
    wait $!
}

@test "stacks too many for the cache come out whole, on any number of jobs" {
    # Each module's name is a new leaf, and so a new stack: about 20 MB of them, each of which comes twice.
    awk 'BEGIN { pad = sprintf("%01000d", 0)
        for (i = 0; i < 40000; i++)
            printf "%d\t%d\t-\t1\tm\t0x%08x\tm%d_%s+0x0\t-\t-\t-\n", i, i, 1879048192 + int(i / 2), i / 2, pad }' >many
    for jobs in 1 3; do
        ps-resolve --jobs "$jobs" --image "$EXAMPLE/lantern.exe" --base 0x400000 many >resolved
        [ "$(awk -F '\t' '$10 == "[" substr($7, 1, length($7) - 4) "]"' resolved | wc -l)" -eq 40000 ]
    done
}

@test "addresses too many for the cache change no stack" {
    # A sample at an address of its own follows each real one, so the cache fills up again and again.
    awk -F '\t' -v OFS='\t' '{ print } !/^#/ { for (i = 0; i < 5; i++)
        print $1, $2, $3, 999999, "-", sprintf("0x%08x", 268435456 + n++), "-", "-", "-", "-" }' raw >crowded
    ps-resolve "${PROGRAM[@]}" raw >wanted
    ps-resolve --jobs 1 "${PROGRAM[@]}" crowded >resolved
    awk -F '\t' '$4 != 999999' resolved | cmp - wanted
}
