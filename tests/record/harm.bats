#!/usr/bin/env bats
# Recording changes nothing that a native program computes, and names no code wrongly. `make stress` runs the
# long form.
# shellcheck disable=SC2034,SC2154 # harm.bash shares the variables
# Seconds: 15

load ../support/common
load ../support/record
load harm/harm

setup_file() {
    local bits name
    for bits in 32 64; do
        mkdir "$BATS_FILE_TMPDIR/$bits"
        cd "$BATS_FILE_TMPDIR/$bits" || return
        local compile=(gcc "-m$bits" -O1 -fno-optimize-sibling-calls)
        for name in calls watched code; do
            "${compile[@]}" -pthread -o "$name" "$BATS_TEST_DIRNAME/harm/$name.c"
        done
        for name in red ivy sky; do
            "${compile[@]}" -shared -fPIC "-DNAME=$name" -o "$name.so" "$BATS_TEST_DIRNAME/harm/plugin.c"
        done
    done
}

teardown() {
    harm_teardown
}

# A launched program inherits the recorder's filter, so the one that needs ptrace is started apart.
start_scene() {
    if [[ $2 == reporter ]]; then
        "./$1" "$2" >answers 2>&1 3>&- &
        local target=$!
        eventually test -e ready
        "${record[@]}" -p "$target" 2>report 3>&- &
    else
        "${record[@]}" -- "./$1" "$2" 2>answers 3>&- &
    fi
    recorder=$!
}

@test "writev to a pipe writes every byte, once" {
    unharmed calls pipe
}

is_writing() {
    [ -e paused ] && grep -q '^State:.S' "/proc/$target/status"
}

# Pauses the reader, and says whether that caught the writer in a call that the recorder is completing.
catch_completion() {
    rm -f paused
    touch pause
    eventually is_writing
    grep '^TracerPid:.[1-9]' "/proc/$target/status" && is_writing && return
    rm pause
    false
}

@test "a recorder that is killed while it completes a large write leaves every byte to be written once" {
    local bits target
    for bits in 32 64; do
        rm -f ready stop
        "$BATS_FILE_TMPDIR/$bits/calls" resumed >answers 2>&1 3>&- &
        target=$!
        eventually test -e ready
        without-perf ps-record -p "$target" --hz 1000 --duration 0 -o raw 2>report 3>&- &
        recorder=$!
        eventually catch_completion
        kill -KILL "$recorder"
        wait "$recorder" || true
        rm pause
        # The reader needs the next block to see whether the last one was whole.
        written() { awk '$1 == "wchar:" { print $2 }' "/proc/$target/io"; }
        local enough=$(($(written) + 4000000))
        has_gone_on() { (($(written) > enough)); }
        eventually has_gone_on
        touch stop
        wait "$target"
        run -1 grep -m 5 '^fault' answers
    done
}

@test "a write to a terminal is whole" {
    unharmed calls terminal
}

@test "sendmsg, and recv with MSG_WAITALL, move whole messages" {
    unharmed calls socket
}

@test "random bytes come in full, and the time in the kernel goes to their caller" {
    unharmed calls random stacks_obey 'getrandom(;[[]vdso[]])?$' 'play;draw_random;[^;]*getrandom'
}

@test "copy_file_range, sendfile and splice copy whole files" {
    unharmed calls files
}

@test "ignored signals interrupt no epoll_wait" {
    unharmed calls wait
}

@test "with perf events, they interrupt no timed recv, sigtimedwait or epoll_pwait" {
    PERF=allowed unharmed calls waits
}

@test "with perf events, the program sees no debugger and its crash reporter can attach" {
    PERF=allowed unharmed watched reporter
}

@test "a map of 30,000 regions is never read while a thread is stopped" {
    unharmed watched regions
}

@test "libraries that take turns at one address keep their own names" {
    unharmed code plugins plugins_are_named
}

@test "a stack through a page that has just become code keeps its callers, or is flagged" {
    unharmed code stubs stubs_keep_their_callers
}
