#!/usr/bin/env bats
# How ps-record samples threads that are queued, busy in the kernel or waiting for a lock, and what killing it does.
# shellcheck disable=SC2016,SC2030,SC2031 # awk expands them, and each test has its own recorder
# Seconds: 25

load ../support/common
load ../support/record
load ../support/wine

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    cc -O1 -pthread -o puppet "$ROOT/tests/record/targets/puppet.c" -ldl
    wine_start
}

teardown_file() {
    wine_end
}

setup() {
    record_setup
}

teardown() {
    record_teardown
}

# crowd NICENESS: the puppet shares one processor with a busy process, and gives way to it by so much.
crowd() {
    local cpu
    cpu=$(awk -F '[\t,-]' '/^Cpus_allowed_list/ { print $2 }' /proc/self/status)
    taskset -c "$cpu" sh -c 'while :; do :; done' 3>&- 7>&- &
    taskset -p -c "$cpu" "$target" >/dev/null
    renice -n "$1" -p "$target" >/dev/null
}

# attach_with WRAPPER OPTION...: as attach.
attach_with() {
    : >raw
    "$1" ps-record -p "$target" "${@:2}" >raw 2>report 3>&- 7>&- &
    recorder=$!
    eventually has 1 1
}

end_recorder() {
    kill "$recorder"
    wait "$recorder"
}

@test "a thread with no processor is queued, holds up no tick, and is in every one" {
    start_puppet
    crowd 10
    tell start spin
    for wrapper in env without-perf; do
        attach_with "$wrapper" --hz 500
        eventually has 300 '$5 !~ /m/'
        end_recorder
        # A tick that waited for it would see each wait only once. The last wait may outlast the recording.
        awk -F '\t' '
            /^#/ { next }
            $5 ~ /m/ { ticks++; next }
            { samples++; last = $1; run = $5 ~ /q/ ? run + 1 : 0; if (run > longest) longest = run }
            END { print ticks, samples, last, longest; exit !(samples == last + 1 && longest >= 5) }' raw
        is_untraced
    done
}

@test "a sample that came late shows where its thread was at that tick" {
    start_puppet
    crowd 3
    tell start alternate
    read -r address _ < <(extent puppet frame_count)
    for wrapper in env without-perf; do
        # At a higher rate, a steady thread is sampled up to a tick later.
        attach_with "$wrapper" --hz 350 --frame-counter "$(printf %x "$address")"
        eventually has 300 '$5 == "q"'
        end_recorder
        ps-resolve raw | awk -F '\t' '
            $5 ~ /q/ { n++; odd += $3 % 2; right += $10 ~ ($3 % 2 ? "odd_frame" : "even_frame") }
            END { print n, odd, right; exit !(odd > 0 && odd < n && right > 0.9 * n) }'
    done
}

need_perf() {
    ps-record --frame-call main -o /dev/null -- true 2>report || true
    ! grep -q perf_event_paranoid report || skip 'the kernel forbids perf events'
}

@test "with perf events a busy thread is never stopped, and keeps its whole stack however deep" {
    need_perf
    start_puppet
    for bytes in 8000 200000; do
        tell depth "$bytes"
        tell start spin
        attach_with without-ptrace --hz 250
        eventually has 40 '$5 !~ /m/'
        end_recorder
        tell join
        # Only the first sample of a deep stack has its outer part read too late to be sure of.
        ps-resolve raw | awk -F '\t' '!/^#/ && $5 !~ /m/ && n++ { print $5 ~ /u/, $10 }' | sort -u >stacks
        [[ $(wc -l <stacks) == 1 && $(<stacks) == 1*spinner*';spin_below '*';spin '* ]]
    done
}

# Where no sample may fall in the kernel, it comes when the thread has already gone on to smooth_noise.
@test "for an ordinary user too, time in the kernel goes to the function that made the call" {
    need_perf
    start_puppet
    tell start noise
    local unprivileged=()
    ((EUID != 0)) || unprivileged=(setpriv --bounding-set '-perfmon,-sys_admin')
    "${unprivileged[@]}" without-ptrace ps-record -p "$target" --hz 500 >raw 2>report 3>&- 7>&- &
    recorder=$!
    eventually has 200 '$5 !~ /[mq]/'
    end_recorder
    ps-resolve raw | awk -F '\t' '
        $5 ~ /q/ { next }
        $10 ~ /noisemaker[^;]*;draw_noise[^;]*;[^;]*getrandom/ { right++ }
        $10 ~ /smooth_noise/ && $5 ~ /d/ { moved++ }
        END { print right, moved; exit !(right > 2 * moved) }'
}

@test "a thread that has slept since the last tick is told from one that has woken in between" {
    start_puppet
    tell start nap
    for wrapper in env without-perf; do
        attach_with "$wrapper"
        eventually has 20 '$5 == "wr"'
        end_recorder
        has 20 '$5 == "mw"'
        run -1 has 2 '$5 ~ /m/ && $5 ~ /r/'
    done
}

@test "a new trampoline's return address is kept, though another mapping goes as it comes" {
    read -r start end < <(extent puppet hooked)
    for wrapper in env without-perf; do
        start_puppet
        attach_with "$wrapper" --hz 1000
        for _ in {1..8}; do
            tell hook
        done
        finish
        base=$(value capture base)
        awk -F '\t' -v start="$(printf 0x%016x $((base + start)))" -v end="$(printf 0x%016x $((base + end)))" \
            -v word="(^|,)($(sed -n 's/^returned to //p' answers | paste -sd '|'))@" '
            !/^#/ && $6 "" >= start "" && $6 "" < end "" { if ($8 ~ word) known++; else lost += $5 !~ /d/ }
            END { print known, lost; exit !(known > 0 && lost == 0) }' raw
    done
}

@test "Ctrl-Z, or a background job's use of the terminal, leaves no thread waiting for the recorder" {
    start_puppet
    crowd 10
    # With more busy threads than processors, one of them has nearly always been asked to stop.
    for ((count = 0; count <= $(nproc); count++)); do
        tell start spin
    done
    attach_with without-perf --hz 1000
    for signal in TSTP TTIN TTOU TSTP TTIN TTOU; do
        kill "-$signal" "$recorder"
        eventually grep -q '^State:.T' "/proc/$recorder/status"
        is_untraced
        kill -CONT "$recorder"
        eventually has 20 "\$1 > $(latest_tick)"
    done
}

@test "the rate in the summary never exceeds the one asked for" {
    start_puppet
    ps-record -p "$target" --duration 0.1 -o raw 2>report
    awk '/ Hz of the 99 / { hz = $7 } END { exit !(hz > 0 && hz <= 99) }' report
}

# check_locks COUNT COMMAND...: the notes name exactly the waits that the program reports.
check_locks() {
    : >raw
    : >answers
    launch --hz 200 -- "${@:2}"
    eventually grep -q '^ready' answers
    waits() { sed -n 's/^#wait tick=[0-9]* tid=\(.*\) owner=\(.*\) lock=\(.*\)/\2 \1 \3/p' "$1" | sort -u; }
    awk '$1 == "lock" { print $2, $3, $4 }' answers | sort >expected
    [ "$(wc -l <expected)" -eq "$1" ]
    has_all() { [ "$(waits raw | wc -l)" -ge "$1" ]; }
    eventually has_all "$1"
    first=$(latest_tick)
    eventually has 100 "\$1 > $first"
    last=$(latest_tick)
    echo >&7
    wait "$recorder"
    # As threads start and end, they truly wait for the loaders' locks too.
    waits <(awk -F '[ =]' -v first="$first" -v last="$last" '$3 > first && $3 <= last' raw) | diff - expected
    # Each note stands just before its sample, and gets through the resolver.
    awk -F '\t' 'note { wrong += note != "tick=" $1 " tid=" $4 || $5 !~ /w/; note = "" }
        /^#wait/ { split($0, word, " "); note = word[2] " " word[3] } END { exit wrong }' raw
    ps-resolve raw >resolved
    [ "$(grep -c '^#wait' resolved)" -eq "$(grep -c '^#wait' raw)" ]
}

@test "a wait for a mutex of any kind names its owner, in 64 and 32 bits" {
    for bits in 64 32; do
        cc "-m$bits" -O1 -pthread -o contender "$ROOT/tests/record/targets/contender.c" || skip 'cc cannot build for i386'
        check_locks 5 ./contender
    done
}

@test "under Wine, so does a wait for a critical section" {
    need_wine
    for architecture in i686 x86_64; do
        "$architecture-w64-mingw32-gcc" -O1 -o contender.exe "$ROOT/tests/record/targets/contender.c"
        check_locks 2 wine contender.exe
    done
}

# kill_recorders FRAME_CALL: kills a recorder of each mode, at its start and twice in its course.
kill_recorders() {
    local mode command delay
    for mode in 'env ps-record' 'without-perf ps-record' 'env ps-record --last 1' 'env ps-record --dump dump' \
        "env ps-record --frame-call $1"; do
        read -ra command <<<"$mode"
        for delay in "0.00$((RANDOM % 10))" "0.0$((RANDOM % 90 + 10))" "0.1$((RANDOM % 100))"; do
            "${command[@]}" -p "$target" --hz 1000 >raw 2>report 3>&- 7>&- &
            recorder=$!
            sleep "$delay"
            kill -KILL "$recorder"
            # It must not have ended of itself.
            wait "$recorder" || [ $? -eq 137 ]
            is_untraced
            run -1 grep -i '^State:.*stop' /proc/"$target"/task/*/status
        done
    done
}

@test "SIGKILL at any moment, in any mode, leaves the target running with all its signals" {
    start_puppet
    crowd 0
    for job in signal spin; do
        tell start "$job"
        kill_recorders count_signal
        tell join
    done
    [ "$(grep -c '^did join, faults 0$' answers)" -eq 2 ]
}

@test "a command outlives the recorder that launched it" {
    launch --hz 1000 -- ./puppet
    tell start signal
    kill -KILL "$recorder"
    wait "$recorder" || true
    is_untraced
    tell join
    grep -x 'did join, faults 0' answers
}

@test "under Wine too, SIGKILL leaves the target running" {
    need_wine
    for architecture in i686 x86_64; do
        "$architecture-w64-mingw32-gcc" -O1 -o contender.exe "$ROOT/tests/record/targets/contender.c"
        : >answers
        wine contender.exe spin <orders >answers 3>&- 7>&- &
        target=$!
        eventually grep -q '^ready' answers
        kill_recorders ntdll.dll!NtDelayExecution
        echo >&7
        wait "$target"
    done
}

@test "a stack at the very top of the address space is sampled, as when addresses are not randomised" {
    need_perf
    setarch -R true 2>/dev/null || skip 'addresses are always randomised here'
    echo 'volatile long n; int main(void) { while (n < 300000000) n++; }' >spin.c
    for bits in 32 64; do
        cc -O1 "-m$bits" -o spin spin.c
        setarch -R ps-record --hz 500 -o raw -- ./spin
        ps-resolve raw | grep -cP '\t_start .*;main \S+$'
    done
}
