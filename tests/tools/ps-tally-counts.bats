#!/usr/bin/env bats
# ps-tally --counts and --cutoffs.

load ../support/common
load ../support/tables
load ../support/profdata

setup() {
    common_setup
    game >game.resolved
}

# calls_of SYMBOL...: the calls that p gives to sampled functions with those symbols, in order.
calls_of() {
    local symbol start=1
    for symbol; do
        echo "#function start=0x$start symbol=$symbol label=f$start (0x$start)"
        sample "$start" 1 m "f$start (0x$start)"
        start=$((start + 1))
    done | ps-tally --counts p --format tsv | awk -F '\t' '$2 == "self" { print $8 }' | paste -sd ' '
}

@test "counts add calls and time per call after the usual columns" {
    printf '%s\n' 'Physics 1 4000' 'Render 2 13' 'Solve 3 0' | profile 7 >p
    run -0 rows ps-tally --counts p game.resolved
    [ "${lines[0]}" = '#tid|table|samples|percent|ms|ms_per_frame|name|calls|ns_per_call' ]
    has_line '36|self|50|49.50|200.00|8.00|Physics (0x403000)|4000|50000.00'
    has_line '36|inclusive|26|25.74|104.00|4.16|Render (0x402000)|13|8000000.00'
    has_line '36|inclusive|25|24.75|100.00|4.00|Solve (0x404000)|0|-'
    has_line '36|inclusive|76|75.25|304.00|12.16|main (0x401000)|-|-'
    cut -d '|' -f 1-7 <<<"$output" | diff - <(rows ps-tally game.resolved)
    ps-tally --counts - game.resolved <p | grep -E ' 4000 +50.00 us  Physics'
}

@test "time per call is over all threads, as the calls are" {
    profile 7 <<<'Stream 1 2' >p
    sed 's/FUN_00407000/Stream (0x405000)/' game.resolved >shared
    run -0 rows ps-tally --counts p shared
    has_line '44|inclusive|3|100.00|12.00|0.48|Stream (0x405000)|2|208000000.00'
}

@test "the symbol joins, whatever file a static function is in" {
    printf '%s\n' '_ZN1A1fEv 1 11' 'a.c:old 1 12' 'src/b.c;new 1 13' 'C:\x\c.c:win 1 14' 'f5 1 15' 'A::g 1 16' |
        profile 7 >p
    [ "$(calls_of _ZN1A1fEv old new win other A::g g)" = '11 12 13 14 - 16 -' ]
}

@test "the underscore of 32-bit Windows is dropped, and only there" {
    printf '%s\n' 'main 1 1' 'f 1 2' '_f 1 3' '_ZN1A1fEv 1 4' '_std@8 1 5' 'start 1 6' | profile 7 >p
    [ "$(calls_of _main _f __f __ZN1A1fEv _std@8 _start)" = '1 2 3 4 5 6' ]
    [ "$(calls_of main f _f _ZN1A1fEv _start)" = '1 2 3 4 -' ]
}

@test "an ambiguous name gets no calls, and a warning" {
    printf '%s\n' 'a.c:two 1 5' 'b.c:two 1 6' 'a.c:one 1 0' 'b.c:one 1 7' 'twin 1 8' | profile 7 >p
    run -0 --separate-stderr calls_of two one twin twin
    [ "$output" = '- 7 - -' ]
    warned 'several functions have one name: 3 sampled, such as f1 (0x1)'
}

@test "counts after inlining are not calls" {
    printf '%s\n' 'f 1 5' 'f 0x1000000000000001 2' | profile 7 56 57 58 >p
    [ "$(calls_of f)" = 5 ]
}

@test "a profile without entry counts, or of another program, gets a warning" {
    profile 7 56 <<<'f 1 5' >p
    run -0 --separate-stderr calls_of f
    [ "$output" = - ]
    warned 'has no entry counts'
    profile 7 <<<'g 1 5' >p
    run -0 --separate-stderr calls_of f
    warned 'no sampled function is in this profile'
}

@test "a bad profile is an error, and counts by address are misuse" {
    profile 7 <<<'f 1 5' >p
    truncate -s 100 p
    fails_with 'p: byte 100:' ps-tally --counts p game.resolved
    run -2 ps-tally --counts p --by address game.resolved
    run -2 ps-tally --counts - <p
}

@test "a program built by clang and recorded shows the calls that it counted itself" {
    need_command clang
    need_command llvm-profdata
    for flags in -fprofile-instr-generate '-fprofile-generate -mllvm -pgo-instrument-entry'; do
        # shellcheck disable=SC2086 # several words
        clang -O1 $flags -o counted "$ROOT/tests/tools/counted.c"
        LLVM_PROFILE_FILE=p.profraw ps-record -o raw -- ./counted
        fails_with 'raw profile' ps-profdata p.profraw
        llvm-profdata merge -o p p.profraw
        ps-resolve --image counted raw | ps-tally --counts p --format tsv >table
        [ "$(awk -F '\t' '$2 == "self" && $7 ~ /^churn / { print $8 }' table)" = "$(<calls)" ]
        [ "$(awk -F '\t' '$2 == "inclusive" && $7 ~ /^main / { print $8 }' table)" = 1 ]
    done
}

@test "cutoffs say how few functions hold each share, and take ties together" {
    tick=0
    for share in a:60 b:15 c:15 d:9 e:1; do
        for ((i = 0; i < ${share#*:}; i++)); do sample $((tick++)) 1 m "${share%:*}"; done
    done >shares
    run -0 rows ps-tally --cutoffs --top 1 shares
    [ "${lines[0]}" = '#tid|table|samples|percent|ms|ms_per_frame|name|functions|min_samples' ]
    [ "$(grep -c '|cutoff|' <<<"$output")" -eq 16 ]
    run -0 cut -d '|' -f 2-5,7- <<<"$output"
    has_line 'cutoff|60|60.00|239.98|50%|1|60'
    has_line 'cutoff|90|90.00|359.96|70%|3|15'
    has_line 'cutoff|99|99.00|395.96|99%|4|9'
    ps-tally --cutoffs shares | grep -F '90% in 3, of at least 15 samples each'
}
