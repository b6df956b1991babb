#!/usr/bin/env bats
# Hostile Linux programs come to no harm, and their streams resolve. `make stress` runs the long form.
# shellcheck disable=SC2016,SC2030,SC2031,SC2034,SC2154 # awk expands them, and stress.bash shares variables
# Seconds: 15

load ../support/common
load ../support/record
load ../support/stress
load mishaps

setup_file() {
    mkdir "$BATS_FILE_TMPDIR/built"
    cd "$BATS_FILE_TMPDIR/built" || return
    cc -O1 -pthread -o hostile "$ROOT/tests/stress/hostile.c" -ldl
    cc -O1 -shared -fPIC -o lib.so "$ROOT/tests/stress/library.c"
    copy_library lib.so
    local megabytes=1
    ! is_full || megabytes=100
    cc -O1 -shared -fPIC -DPADDING=$((megabytes << 20)) -o large.so "$ROOT/tests/stress/library.c"
}

setup() {
    stress_setup
    exe=hostile program=(./hostile)
    modes=(launched attached unprivileged no-perf launched-no-perf last dump frame-call frame-counter)
}

teardown() {
    stress_teardown
}

@test "threads that start and end by the thousand" {
    trial churn
}

@test "250 threads at once" {
    trial crowd
}

@test "a main thread that exits first" {
    trial orphans
}

@test "a program is found by its name, and behind a script, although its main thread has gone" {
    local name=orphans-$$-$RANDOM
    ln hostile "$name"
    program=("./$name")
    expect orphans
    start_target orphans
    eventually grep -q '^State:.Z' "/proc/$target/status"
    timeout 20 ps-record --exe "$name" --duration 0.05 -o raw 2>report
    [ "$(value capture main)" = "$target" ]
    end_target
    rm stop
    : >raw
    ps-record -o raw -- sh -c '"$0" orphans; true' "./$name" 2>answers 3>&- &
    recorder=$!
    PATIENCE=20 eventually grep -aq "^#module .*name=$name" raw
    touch stop
    end_recording
}

@test "fork and vfork" {
    trial forks
}

@test "exec, from any thread, while the others are busy" {
    # The recorder could deadlock with about one exec in twenty, so there must be many.
    expect execs
    has_many() { has_samples && (($(grep -ac '^#capture' raw) >= 60)); }
    for mode in $(chosen_modes); do
        begin "$mode" execs
        eventually has_many
        end
    done
}

@test "libraries that are loaded in turn at one address" {
    are_told_apart() {
        awk -F '\t' '$5 !~ /d/' resolved | ps-fold | awk '
            /visit_first.*lib0.so!|visit_second.*lib1.so!/ { right += $NF }
            /visit_first.*lib1.so!|visit_second.*lib0.so!/ { wrong += $NF }
            END { print right, wrong; exit !(right > 0 && wrong == 0) }'
    }
    expect reloads
    for mode in $(chosen_modes); do
        begin "$mode" reloads
        eventually has_more_than 1500
        end
        are_told_apart
    done
}

@test "300 libraries" {
    has_all() { (($(grep -a '^#module.* name=lib[0-9]*.so' raw | sort -u | wc -l) == 300)); }
    trial libraries has_all
}

@test "a large library" {
    trial large grep -aq 'large.so.*visit' resolved
}

@test "recursion past the scan limit" {
    trial recursion has 1 '$5 ~ /l/'
}

@test "a storm of signals, each of them counted" {
    trial signals
}

@test "blocking calls neither fail with EINTR nor lose their timeout" {
    trial waits
}

@test "signals that the program ignores make no other thread's call fail with EINTR" {
    expect ignored epoll_wait
    for mode in $(if is_full; then chosen_modes; else echo attached; fi); do
        for call in epoll_wait read; do
            # Where perf events are refused, a wait that has a timeout still can, as ps-record(1) says.
            [[ $mode != *no-perf || $call != read ]] || continue
            begin "$mode" ignored "$call"
            linger
            end
            has 10 '$5 ~ /m/ && $5 !~ /w/'
        done
    done
}

@test "SIGSTOP stops every thread, and SIGCONT lets them go on" {
    stop_and_continue
}

@test "a second recorder shares the program" {
    add_second_recorder
}

@test "where perf events are refused, the samples that a debugger takes away are reported" {
    add_debugger
}

@test "a recorder that is killed at random moments" {
    if is_full; then kill_at_random 200; else kill_at_random 6; fi
}

@test "a reader that stalls holds up no thread, and the loss is counted" {
    stall_reader
}

@test "a full disk ends the recording with its cause, and what was written resolves" {
    fill_disk
    start_target medley
    fails_with 'File too large' timeout 60 prlimit --fsize=200000 ps-record -p "$target" --hz 1000 -o raw
    resolves_as_far_as_it_goes raw
    if is_full; then
        mkdir small
        on_small_disk() { timeout 60 unshare -rm sh -c 'mount -t tmpfs -o size=64k none small && exec "$@"' - "$@"; }
        fails_with 'No space left on device' \
            on_small_disk ps-record --dump small/dump --duration 0.5 -o raw -- sleep 1
        resolves raw
    fi
    end_target
}

@test "hostile names of threads, modules and functions stay text in every view and export" {
    local name=$hostile_name
    objcopy --redefine-sym "visit_by_name=$name" hostile named
    cc -O1 -shared -fPIC -o plain.so "$ROOT/tests/stress/library.c"
    objcopy --redefine-sym "visit=$name" plain.so "$name.so"
    exe=named program=(./named)
    expect names "./$name.so"
    for mode in $(if is_full; then chosen_modes; else echo frame-counter; fi); do
        begin "$mode" names "./$name.so"
        eventually has_more_than 600
        end
        grep -a '^#module.* name=a%09%0a' raw
        grep -a '^#function module=a%09%0a' resolved
        LC_ALL=C grep -a '^#function .*label=a??:[^!]*$' resolved
        grep -a '^#thread .*name=t%09%0a' raw
        names_stay_text
    done
}
