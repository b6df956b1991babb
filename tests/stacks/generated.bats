#!/usr/bin/env bats
# Stacks through generated code, and through exports that only jump onward.
# Seconds: 8

load ../support/common
load ../support/wine

setup_file() {
    wine_start
}

teardown_file() {
    wine_end
}

PROGRAMS=$ROOT/tests/stacks/programs

build() {
    gcc -O2 "$@" -shared -fPIC -o libengine.so "$PROGRAMS/engine.c"
    gcc -O2 "$@" -o game "$PROGRAMS/scripts.c" -L. -lengine "-Wl,-rpath,$PWD"
}

# stacks [OPTION]...: prints the distinct stacks of `raw` from main on, without addresses, and marks the broken.
stacks() {
    ps-resolve "$@" raw >stream
    awk -F '\t' '!/^#/ && $5 !~ /w/ {
        gsub(/ \(0x[0-9a-f]+\)/, "", $10)
        sub(/^.*;main;/, "main;", $10)
        print $10 ($5 ~ /b/ ? " broken" : "")
    }' stream | sort -u
}

scripts_keep_their_callers() {
    local region='generated-code!FUN_[0-9a-f]+'
    build "$@"
    ps-record --hz 1000 -o raw -- ./game
    stacks -a >all
    cat all
    grep -E 'callback( broken)?$' all >called
    [[ $(<called) =~ ^main\;run_scripts\;invoke\;\[$region\]\;callback$ ]]

    # Each trace is one region with its side trace.
    grep -E "$region( broken)?\$" all >traces
    [ "$(wc -l <traces)" -eq 2 ]
    [ "$(grep -cEx "main;run_scripts;libengine.so!engine_resume;$region" traces)" -eq 2 ]

    stacks --image game >own
    grep -Fx 'main;run_scripts;invoke;callback' own
    [ "$(grep -cEx "main;run_scripts;\[$region\]" own)" -eq 2 ]
}

@test "generated code keeps its true callers, and each loop is one region" {
    scripts_keep_their_callers
}

@test "the same in 32-bit code" {
    scripts_keep_their_callers -m32
}

@test "the labels of generated code depend neither on --jobs nor on other samples" {
    build
    ps-record --hz 1000 -o raw -- ./game
    ps-resolve -a --jobs 1 raw >one
    ps-resolve -a --jobs 3 raw >three
    cmp one three
    awk '/^#/ || $1 % 7 == 0' raw | ps-resolve -a >few
    grep -q generated-code few
    diff <(grep -v '^#' few) <(awk '!/^#/ && $1 % 7 == 0' one)
}

@test "a save with --last still tells of generated code that was met before it" {
    build
    ps-record --hz 1000 --last 0.02 -o raw -- ./game
    [ "$(grep -c '^#generated ' raw)" -ge 3 ]
}

# names_export MODULE: the export is on the stack, with a word of its own, except under --recursion.
names_export() {
    stacks -a >all
    grep -Fx "main;$1!engine_present;$1!present" all
    awk -F '\t' '$10 ~ /!engine_present / && split($8, words, ",") != split($10, labels, ";") - 1 { exit 1 }' stream
    stacks -a --recursion >all
    grep -Fx "main;$1!present" all
}

@test "an export that only jumps onward is named, with or without a PLT" {
    for flags in -Wl,-z,lazy -fno-plt -m32; do
        build "$flags"
        ps-record --hz 1000 -o raw -- ./game present
        names_export libengine.so
    done
}

@test "the same in a Windows program" {
    need_wine
    need_command x86_64-w64-mingw32-gcc
    x86_64-w64-mingw32-gcc -O2 -shared -o engine.dll "$PROGRAMS/engine.c"
    x86_64-w64-mingw32-gcc -O2 -o game.exe "$PROGRAMS/scripts.c" engine.dll
    timeout 60 ps-record --hz 1000 -o raw -- wine game.exe present
    names_export engine.dll
}
