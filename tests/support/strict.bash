# Closes the gaps through which a shell test passes although a tool failed. common.bash loads this.
#
# - A pipeline fails if any stage does. So end none with `head` or `grep -q`, which can kill the stage before.
# - A command that fails inside $(...) or <(...) fails the test, although the shell drops its status.
#   Write `|| true` where failure is expected, as for a `grep -c` that should count nothing.
# - `diff` and `cmp` refuse to compare nothing with nothing. Write `[ ! -s FILE ]` where that is meant.

set -o pipefail

diff() {
    compare_something diff "$@"
}

cmp() {
    compare_something cmp "$@"
}

# compare_something COMMAND ARGUMENT...: if the two sides are equal, it is enough that the last is not empty.
compare_something() {
    local last=${!#}
    if [[ $last == - || -p $last ]]; then
        local copy=$BATS_RUN_TMPDIR/compared.$BASHPID
        cat -- "$last" >"$copy" || return
        last=$copy
    fi
    command "${@:1:$#-1}" "$last" || return
    [[ -s $last ]] && return
    echo "$1: both sides are empty" >&2
    return 2
}

# Bats notes the call stack before every command, in case that one fails, which is slow. We note it on failure
# only, in a file, so that a subshell can do it too. The variables named BATS_* are those that bats reports from.
watch_for_failures() {
    trap - DEBUG
    trap note_failure ERR
    trap fail_test USR1
}

note_failure() {
    local status=$? i
    # A writer whose reader has left ends with SIGPIPE, which is no failure of its own.
    ((BASHPID == $$ || status != 141)) || return 0
    if [[ ! -e $BATS_TEST_TMPDIR.failure ]]; then
        echo "$status" >"$BATS_TEST_TMPDIR.failure"
        for ((i = 1; i < ${#FUNCNAME[@]}; i++)); do
            echo "${BASH_LINENO[i - 1]} ${FUNCNAME[i]} ${BASH_SOURCE[i]}"
            [[ ${FUNCNAME[i]} != "$BATS_TEST_NAME" ]] || break
        done >>"$BATS_TEST_TMPDIR.failure"
    fi
    if ((BASHPID == $$)); then
        trap '' USR1
        read_failure
    else
        kill -USR1 $$
    fi
}

fail_test() {
    trap '' USR1
    read_failure
    exit 1
}

# shellcheck disable=SC2034 # bats reads them
read_failure() {
    { read -r BATS_ERROR_STATUS && mapfile -t BATS_DEBUG_LAST_STACK_TRACE; } <"$BATS_TEST_TMPDIR.failure"
    BATS_DEBUG_LAST_STACK_TRACE_IS_VALID=1
}
