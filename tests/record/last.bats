#!/usr/bin/env bats
# ps-record --last. tests/unit/ticks.c covers which notes a save has.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # awk expands them, and each test has its own recorder and target
# Seconds: 6

load ../support/common
load ../support/record

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    cc -O1 -pthread -o puppet "$ROOT/tests/record/targets/puppet.c" -ldl
}

setup() {
    record_setup
}

teardown() {
    record_teardown
}

start_recorder() {
    ps-record -o raw "$@" <orders 2>answers 3>&- 7>&- &
    recorder=$!
}

# Each tick wakes the recorder at most a few times.
let_ticks_pass() {
    wakes() { awk '/^voluntary/ { print $2 }' "/proc/$recorder/status"; }
    local until=$(($(wakes) + $1))
    has_woken() { (($(wakes) > until)); }
    eventually has_woken
}

# keeps_only US: the stream has the recording's last ticks, over no more than that time, and not its first.
# A process that is dying has ticks, but no samples. If it dies slowly, there is a save as it begins and one at its end.
keeps_only() {
    local saves=1
    ! grep -q 'the program crashed' answers || saves=2
    awk -F '\t' -v most=$((saves * $1)) -v ticks="$(value recorded ticks)" '
        !/^#/ { if (!n++) { first = $1; from = $2 } last = $1; to = $2 }
        END { print first, last, to - from; exit !(first > 0 && last > ticks / 2 && to - from <= most) }' raw
    [[ $(value recorded last_us) == "$1" && $(value recorded kept) == $(grep -vc '^#' raw) ]]
}

@test "nothing is written until the program crashes, and then its last moments resolve" {
    ulimit -c 0
    start_recorder --last 0.2 --hz 500 -- ./puppet
    tell start poll
    let_ticks_pass 20
    tell join
    tell start spin
    let_ticks_pass 1000
    [ ! -s raw ]
    kill -SEGV "$(cut -d ' ' -f 1 "/proc/$recorder/task/$recorder/children")"
    wait "$recorder"
    keeps_only 200000
    [[ $(grep -c '^#thread' raw) == 2 && $(value recorded threads_present) == 3 ]]
    ps-resolve raw | ps-fold | grep 'spin_below[^;]*;spin '
}

@test "SIGUSR1 saves now, and later saves repeat no sample" {
    start_puppet
    start_recorder --last 0.05 --hz 500 -p "$target"
    let_ticks_pass 100
    kill -USR1 "$recorder"
    eventually has 1 1
    eventually grep -q '^ps-record: SIGUSR1: saved the last 0\.0. s' answers
    let_ticks_pass 200
    kill -USR1 "$recorder"
    kill -INT "$recorder"
    wait "$recorder"
    [[ $(grep -c '^#capture' raw) == 2 && $(grep -c 'name=puppet path' raw) == 2 ]]
    [ "$(value capture attached)" = 1 ]
    [ "$(grep -Ec "^#system kernel=[^ ]+ cpu=[^ ]+ cores=$(getconf _NPROCESSORS_ONLN)\$" raw)" -eq 2 ]
    [ "$(value system kernel)" = "$(uname -r)" ]
    [ -z "$(grep -v '^#' raw | cut -f 1 | sort | uniq -d)" ]
    [ "$(ps-resolve raw | ps-fold | awk '/;main/ { n += $NF } END { print n }')" -eq "$(value recorded kept)" ]
}

@test "a buffer that is too small bounds what is kept, and the summary says so" {
    start_puppet
    start_recorder --last 1000 --buffer 8K --hz 1000 -p "$target"
    let_ticks_pass 500
    finish
    keeps_only 1000000000
    (($(grep -v '^#' raw | wc -c) <= 8192))
    grep 'the buffer held only .* raise --buffer' answers
}

@test "--last needs a time" {
    run -2 ps-record --last 0 -- true
    run -2 ps-record --last soon -- true
}

@test "a program that crashes still dumps its whole core" {
    need_command perl
    [[ $(</proc/sys/kernel/core_pattern) == core ]] && ulimit -c unlimited || skip 'cores are not dumped here'
    ASAN_OPTIONS=${ASAN_OPTIONS-}:disable_coredump=0 ps-record --last 1 --hz 1000 -o raw -- perl -e '$big = "x"; $big x= 64 << 20; kill "SEGV", $$'
    (($(stat -c %s core*) > 64 << 20))
}
