# Set-up that every bats file shares: `load ../support/common`.
# A file that defines its own setup() calls common_setup first.

bats_require_minimum_version 1.5.0

ROOT=$(cd "${BASH_SOURCE[0]%/*}/../.." && pwd)
BUILD=${BUILD:-build}
[[ $BUILD == /* ]] || BUILD=$ROOT/$BUILD
SHARED=${SHARED:-${ROOT%/*}/shared}
EXAMPLE=$ROOT/examples/lantern
# tests/swap puts its stand-ins first.
PATH=${STAND_INS:+$STAND_INS:}$BUILD/bin:$BUILD/support:$PATH
export ROOT BUILD SHARED EXAMPLE PATH
unset "${!PS_@}"
# tests/run starts bats in the C locale, where it reads a file faster. The tests run in the usual one.
export LC_ALL=C.UTF-8

# shellcheck source=strict.bash
source "${BASH_SOURCE[0]%/*}/strict.bash"

common_setup() {
    watch_for_failures
    cd "$BATS_TEST_TMPDIR" || return
}

setup() {
    common_setup
}

need_shared() {
    [[ -d $SHARED/corpus ]] || skip "no corpus in $SHARED"
}

need_command() {
    command -v "$1" >/dev/null || skip "$1 is not installed"
}

# fails_with TEXT COMMAND...: the command exits 1, with the text in its message.
fails_with() {
    run -1 --separate-stderr "${@:2}"
    # shellcheck disable=SC2154 # run sets it
    [[ $stderr == *"$1"* ]] || {
        printf 'wanted: %s\n   got: %s\n' "$1" "$stderr"
        return 1
    }
}
