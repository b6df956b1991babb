#!/usr/bin/env bats
# Recording changes nothing that a Windows program computes under Wine, and names no code wrongly. `make stress`
# runs the long form.
# shellcheck disable=SC2034,SC2154 # harm.bash shares the variables
# Seconds: 15

load ../support/common
load ../support/record
load ../support/wine
load harm/harm

setup_file() {
    have_wine || return 0
    wine_start
    local pair name
    for pair in 32:i686 64:x86_64; do
        mkdir "$BATS_FILE_TMPDIR/${pair%:*}"
        cd "$BATS_FILE_TMPDIR/${pair%:*}" || return
        local compile=("${pair#*:}-w64-mingw32-gcc" -O1 -fno-optimize-sibling-calls)
        "${compile[@]}" -o server.exe "$BATS_TEST_DIRNAME/harm/server-windows.c"
        ln server.exe trainer.exe
        "${compile[@]}" -o code.exe "$BATS_TEST_DIRNAME/harm/code.c"
        for name in red ivy sky; do
            "${compile[@]}" -shared -Wl,--image-base,0x20000000 "-DNAME=$name" -o "$name.dll" \
                "$BATS_TEST_DIRNAME/harm/plugin.c"
        done
    done
}

teardown_file() {
    wine_end
}

setup() {
    need_wine
    common_setup
}

teardown() {
    harm_teardown
}

start_scene() {
    "${record[@]}" -- wine "$1.exe" "$2" 2>answers 3>&- &
    recorder=$!
}

@test "a thread survives large writes to a pipe and to the clipboard" {
    unharmed server requests
}

@test "another process can read and write the program's memory" {
    unharmed server trainer
}

@test "a thread's debug registers can be set and read" {
    unharmed server watchpoints
}

@test "DLLs that take turns at one address keep their own names" {
    unharmed code plugins plugins_are_named
}

@test "a stack through a page that has just become code keeps its callers, or is flagged" {
    unharmed code stubs stubs_keep_their_callers
}
