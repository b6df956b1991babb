#!/usr/bin/env bats
# Unwinding by rule, on recordings of stripped programs that print their own true stacks.
# Seconds: 20

load ../support/common
load ../support/wine

setup_file() {
    wine_start
}

teardown_file() {
    wine_end
}

NO_TABLES=(-fno-asynchronous-unwind-tables -fno-unwind-tables)

# true_stacks COMPILER SOURCE FLAG...: every sample in each of the program's leaves has the stack that it printed.
true_stacks() {
    local compiler=$1 program=./game runner=() binutils=''
    need_command "$compiler"
    if [[ $compiler == *mingw* ]]; then
        program=./game.exe runner=(wine) binutils=${compiler%gcc}
    fi
    "$compiler" -O2 -fomit-frame-pointer -fno-toplevel-reorder -fno-reorder-functions "${@:3}" -o "$program" \
        "$ROOT/tests/stacks/programs/$2"
    "${binutils}nm" -C "$program" >symbols
    "${binutils}strip" "$program"
    # A busy machine can keep the recorder from a whole leaf. Only then is the program recorded again.
    local verdict tries
    for tries in 1 2 3 4; do
        timeout 60 ps-record --hz 1000 -o raw -- "${runner[@]}" "$program" 2>said
        grep -v '^ps-record:' said >printed
        ps-resolve -a --recursion raw >stream
        verdict=0
        awk -f "$ROOT/tests/stacks/judge.awk" symbols printed stream || verdict=$?
        ((verdict == 2)) || break
    done
    echo "recorded $tries times"
    ((verdict == 0))
}

# waits_in PATTERN: a waiting thread's stack matches, and is not flagged as broken.
waits_in() {
    awk -F '\t' '$5 ~ /w/ && $5 !~ /b/ { print $10 }' stream >waits
    grep -m 1 -E "$1" waits
}

@test "stale frames, alloca, callbacks, hooks and no-return calls, by .eh_frame" {
    true_stacks gcc frames.c
    true_stacks gcc frames.c -m32
}

@test "the same by stack heights, in code with no tables and no padding" {
    true_stacks gcc frames.c -Os "${NO_TABLES[@]}"
    true_stacks gcc frames.c -Os -m32 "${NO_TABLES[@]}"
}

@test "the same in Windows programs, by .pdata and by stack heights" {
    need_wine
    true_stacks x86_64-w64-mingw32-gcc frames.c
    true_stacks i686-w64-mingw32-gcc frames.c "${NO_TABLES[@]}"
}

@test "signal handlers lead to what they interrupted, and a fiber ends at its start" {
    for flags in -m64 -m32 "-m32 ${NO_TABLES[*]}"; do
        # shellcheck disable=SC2086 # there may be several
        true_stacks gcc linux.c $flags
        waits_in '^libc.so.6!.*;FUN_[0-9a-f]+;libc.so.6!pthread_mutex_lock '
    done
}

@test "exceptions, queued calls and fibers under Wine, and the calls that wait" {
    need_wine
    for compiler in {i686,x86_64}-w64-mingw32-gcc; do
        true_stacks "$compiler" windows.c "${NO_TABLES[@]}"
        waits_in '!BaseThreadInitThunk .*;FUN_[0-9a-f]+;ntdll.dll!RtlEnterCriticalSection '
        waits_in '!BaseThreadInitThunk .*;FUN_[0-9a-f]+;kernelbase.dll!WaitForSingleObject '
    done
}

@test "virtual calls through templates" {
    true_stacks g++ objects.cc
    true_stacks g++ objects.cc -fno-exceptions "${NO_TABLES[@]}"
}

@test "a stack that rules gave is flagged u, and one that crosses an undescribed trampoline is not" {
    true_stacks gcc frames.c
    flags_in() {
        awk -F '\t' -v leaf="FUN_$(awk -v name="$1" '$3 == name { print substr($1, 9) }' symbols)" \
            '$10 ~ leaf "$" && $5 !~ /d/ { gsub(/[^ugb]/, "", $5); print $5 }' stream | sort -u
    }
    [ "$(flags_in after_stale)" = u ]
    [ "$(flags_in after_hook)" = u ]
    grep -v '^#generated ' raw | ps-resolve -a --recursion >stream
    [ "$(flags_in after_hook | wc -c)" -eq 1 ]
}

@test "a stack is flagged if the trampoline that it runs through was not recorded" {
    true_stacks gcc frames.c
    local ip
    ip=$(awk -F '\t' -v leaf="FUN_$(awk '$3 == "after_hook" { print substr($1, 9) }' symbols)" '$10 ~ leaf "$" { print $7; exit }' stream)
    # The trampoline returns to the 16th byte of its page.
    awk -F '\t' -v OFS='\t' -v ip="$ip" '/^#/ || ($7 == ip && sub(/,7f[0-9a-f]*010@[0-9a-f]*[08],/, ",", $8))' raw >unseen
    [ "$(ps-resolve -a unseen | cut -sf 5 | tr -d mq | sort -u)" = bg ]
}
