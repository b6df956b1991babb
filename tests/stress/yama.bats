#!/usr/bin/env bats
# Yama's level 1, which a test cannot turn on for itself. Only `make stress` runs this.

load ../support/common

@test "a user can launch a program, and is told why attaching to another fails" {
    [[ $(cat /proc/sys/kernel/yama/ptrace_scope 2>/dev/null) == 1 && $EUID != 0 ]] ||
        skip 'it needs kernel.yama.ptrace_scope at 1, and a user other than root'
    ps-record -o raw -- sleep 0.2
    grep -v '^#' raw
    sleep 5 3>&- &
    fails_with 'ptrace_scope is 1' ps-record -p $!
    kill $!
}
