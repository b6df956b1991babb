#!/usr/bin/env bats
# Hostile Windows programs under Wine come to no harm. `make stress` runs the long form, in 32 and 64 bits.
# shellcheck disable=SC2034,SC2154 # stress.bash and mishaps.bash share the variables
# Seconds: 10

load ../support/common
load ../support/record
load ../support/stress
load ../support/wine
load mishaps

setup_file() {
    have_wine || return 0
    wine_start
    wine_build_recorders
    mkdir "$BATS_FILE_TMPDIR/built"
    cd "$BATS_FILE_TMPDIR/built" || return
    local compile=(i686-w64-mingw32-gcc -O1)
    [[ ${BITS-} != 64 ]] || compile=(x86_64-w64-mingw32-gcc -O1)
    "${compile[@]}" -Wl,--stack,8000000 -o hostile.exe "$ROOT/tests/stress/hostile-windows.c"
    "${compile[@]}" -shared -s -o lib.dll "$ROOT/tests/stress/library.c"
    copy_library lib.dll
    ! is_full || "${compile[@]}" -shared -DPADDING=$((100 << 20)) -o large.dll "$ROOT/tests/stress/library.c"
}

teardown_file() {
    wine_end
}

setup() {
    need_wine
    stress_setup
    exe=hostile.exe program=(wine hostile.exe)
    windows_recorder=$BUILD/bin/ps-record.exe
    [[ ${BITS-} != 64 ]] || windows_recorder=$BUILD/bin/ps-record64.exe
    modes=(launched attached exe no-perf last dump frame-call frame-counter)
}

teardown() {
    stress_teardown
}

# trials SHORT LONG...: the first scenario, and in the long form the others too.
trials() {
    local scenario
    is_full || set -- "$1"
    for scenario; do
        trial "$scenario"
    done
}

# Windows forbids such a name for a file, but the program reaches the library through a link.
give_hostile_names() {
    cp lib.dll "$hostile_name.dll"
    ln -s "$hostile_name.dll" named.dll
    NAME=$hostile_name perl -0777 -pe 's/visit_by_a_name/$ENV{NAME}/g' hostile.exe >named.exe
    exe=named.exe program=(wine named.exe)
    expect names
    for mode in $(chosen_modes); do
        begin "$mode" names
        eventually has_more_than 600
        end
        LC_ALL=C grep -a '^#function .*label=a??:[^!]*$' resolved
        if [[ $mode != exe ]]; then
            grep -a '^#module.* name=a%09%0a' raw
            grep -a '^#thread .*name=t%09%0a' raw
        fi
        names_stay_text
    done
}

@test "threads: short ones, 250 at once, and a main thread that exits first" {
    trials churn crowd orphans
}

@test "exceptions, suspensions, waits, deep recursion and child processes" {
    trials medley signals waits recursion forks
}

@test "libraries: loaded in turn at one address, 300 of them, and a large one" {
    trials reloads libraries large
}

@test "a recorder that is killed at random moments" {
    if is_full; then kill_at_random 200; else kill_at_random 2; fi
}

@test "SIGSTOP, a second recorder, a debugger, a reader that stalls, a full disk and hostile names" {
    stop_and_continue
    is_full || return 0
    add_second_recorder
    add_debugger
    stall_reader
    fill_disk
    give_hostile_names
}
