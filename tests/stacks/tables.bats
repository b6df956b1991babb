#!/usr/bin/env bats
# The unwind tables of 64-bit Windows, in the forms that only Microsoft's tools write.
# Seconds: 2

load ../support/common

setup() {
    common_setup
    need_command x86_64-w64-mingw32-as
    "$ROOT/tests/stacks/patterns/build" game tables
}

at() {
    awk -v name="$1" '$1 == name { print $2 }' game/symbols
}

# has_height LABEL BYTES: of the two whole stacks in a sample at LABEL.ip, the one that starts BYTES up is chosen.
has_height() {
    local function=${1%%.*}
    {
        echo '#profstream 1'
        printf '0\t0\t-\t1\tm\t0x%s\t-\t%s@0,0@3,%s@%x,%s@%x\t-\t-\n' "$(at "$1.ip")" "$(at "decoy.$function")" \
            "$(at "caller.$function")" "$2" "$(at entry.caller)" $(($2 + 0x30))
    } >raw
    ps-resolve --image game/game.exe --functions game/full/game.functions.jsonl raw >stream
    grep -E $'\t'"m[a-z]*u[a-z]*"$'\t'".*entry [^;]*;caller [^;]*;$function [^;]*\$" stream
}

@test "the epilogue codes of version 2 add nothing to a frame" {
    has_height second 0x28
}

@test "a chained entry, and one that shares another's codes, have their parent's frame" {
    has_height chained 0x38
    has_height chained.shared 0x38
}

@test "both forms of a large allocation count" {
    has_height large 0x188
}

@test "a jump within a function that has no table is no epilogue" {
    has_height bare 0x38
}

@test "a chained entry lengthens only the function that it is chained to" {
    ps-functions --image game/game.exe >found
    grep "^$(at chained) 14 " found
    grep "^$(at large) a " found
}
