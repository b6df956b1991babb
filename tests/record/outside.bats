#!/usr/bin/env bats
# The notes of ps-record on what holds a thread up from outside: files, peers, the kernel and rivals.
# shellcheck disable=SC2016,SC2030,SC2031 # awk expands them, and each test has its own recorder
# Seconds: 10

load ../support/common
load ../support/record

setup_file() {
    cc -O1 -o "$BATS_FILE_TMPDIR/outside" "$ROOT/tests/record/targets/outside.c"
}

setup() {
    common_setup
    touch raw answers
    mkfifo 'a fifo'
    wrapper=without-perf
}

teardown() {
    record_teardown
}

# watch COMMAND...: starts it and the recorder, in place of the last pair.
watch() {
    record_teardown
    : >raw
    "$@" 3>&- &
    target=$!
    runs_it() { [[ $(readlink "/proc/$target/exe") != */bash ]]; }
    eventually runs_it
    "$wrapper" ps-record -p "$target" --hz 500 "${options[@]}" >raw 2>report 3>&- &
    recorder=$!
}

# notes KIND PATTERN: the program of that kind gets such a note, and none names the bystander.
notes() {
    watch "$BATS_FILE_TMPDIR/outside" "$1"
    eventually grep -Eq "^#$2\$" raw
    run ! grep '^#io .*bystander' raw
}

@test "the file that a thread reads, writes or opens is noted" {
    for wrapper in env without-perf; do
        notes read 'io tick=[0-9]+ tid=[0-9]+ call=read file=/.*/a%20fifo ticks=64'
        notes write 'io .* call=write file=/.*/a%20fifo ticks=64'
        notes open 'io .* call=open file=a%20fifo ticks=64'
    done
}

@test "a 32-bit program's calls are known too" {
    cc -m32 -O1 -o outside "$ROOT/tests/record/targets/outside.c" || skip 'cc cannot build 32-bit programs'
    for kind in read open select socket; do
        watch ./outside "$kind"
        eventually grep -Eq '^#io .*(a%20fifo|peer=the%20peer) ' raw
    done
}

@test "a long wait is noted once in 64 ticks, before its sample" {
    notes read 'io .*'
    eventually has 300 '$5 ~ /w/'
    awk -F '\t' '
        /^#io / { split($0, part, /[ =]/); if (notes++ && part[3] - tick != 64) exit 1; tick = part[3]; is_due = 1 }
        !/^#/ && NF == 10 && is_due { if ($1 != tick) exit 1; is_due = 0 }
        END { if (notes < 4) exit 1 }' raw
}

@test "--last keeps what a sleeper waits for" {
    options=(--last 0.5)
    watch "$BATS_FILE_TMPDIR/outside" read
    sleep 1.5
    kill "$recorder"
    wait "$recorder"
    has 1 '$1 > 0'
    run ! has 1 '$1 == 0'
    grep -q '^#io .*a%20fifo' raw
}

@test "a file that is copied without blocking is inferred" {
    truncate -s 256M large
    for wrapper in env without-perf; do
        notes copy 'io .* call=read file=/.*/large inferred=1'
    done
}

@test "the process at the other end is found, and not one that shares our end" {
    notes pipe 'io .* call=read file=pipe: peer=the%20peer ticks=64'
    notes socket 'io .* call=read file=socket: peer=the%20peer ticks=64'
    notes select 'io .* call=poll file=socket: peer=the%20peer ticks=64'
    notes epoll 'io .* call=poll file=socket: peer=the%20peer ticks=64'
    notes requests 'io .* peer=the%20peer inferred=1'
    notes several 'io .* call=poll inferred=1 file=socket: peer=the%20peer ticks=64'
}

@test "a pipe within the process gets no note, and nor does a stop" {
    watch "$BATS_FILE_TMPDIR/outside" own
    eventually has 150 '$5 ~ /w/'
    run ! grep '^#io .*pipe:' raw
    watch sh -c 'while :; do :; done'
    kill -STOP "$target"
    eventually has 150 '$5 ~ /w/'
    (($(grep -c '^#io .*call=fault' raw || true) < 2))
}

@test "page faults are counted" {
    for wrapper in env without-perf; do
        notes faults 'kernel .* kernel_us=[1-9][0-9]* minor_faults=[1-9][0-9]* major_faults=0'
    done
}

@test "the process that takes the processor is named" {
    cpu=$(awk -F '[\t,-]' '/^Cpus_allowed_list/ { print $2 }' /proc/self/status)
    cp "$(command -v sh)" hog
    for wrapper in env without-perf; do
        watch taskset -c "$cpu" nice -n 5 sh -c 'while :; do :; done'
        for _ in 1 2 3; do
            taskset -c "$cpu" ./hog -c 'while :; do :; done' 3>&- &
        done
        eventually grep -Eq "^#rival tick=[0-9]+ tid=$target name=hog cpu_us=[0-9]+ us=[0-9]+\$" raw
    done
}
