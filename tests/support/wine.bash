# Windows programs under Wine: `load ../support/wine`, with wine_start in setup_file and wine_end in teardown_file.
# All files share one prefix, made once in the build folder or at TEST_WINEPREFIX. The last file to end stops its server.

export WINEPREFIX=${TEST_WINEPREFIX:-$BUILD/wine}
export WINEARCH=win64 WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe='

have_wine() {
    local name
    for name in wine wineserver i686-w64-mingw32-gcc x86_64-w64-mingw32-gcc; do
        command -v "$name" >/dev/null || return
    done
}

need_wine() {
    have_wine || skip 'Wine or mingw-w64 is not installed'
}

# Runs a command that changes the users' list, the prefix or the Windows build, one file at a time.
# What it leaves running must hold none of bats's descriptors, or bats would wait for it.
wine_alone() (
    exec 3>&- 4>&- </dev/null
    flock -o "$WINEPREFIX.lock" bash -e -o pipefail -c "$1" >"$BATS_FILE_TMPDIR/wine.log" 2>&1 && return
    cat "$BATS_FILE_TMPDIR/wine.log"
    return 1
)

# shellcheck disable=SC2016 # the inner shell expands it
wine_start() {
    have_wine || return 0
    mkdir -p "$WINEPREFIX" "$WINEPREFIX.users"
    export WINE_USER=$WINEPREFIX.users/$$
    # The server stays up between programs, so that Wine's services start once, and not under a recorder.
    wine_alone '
        touch "$WINE_USER"
        wineserver -p60 || true
        if [[ -e $WINEPREFIX/made ]]; then wine cmd /c exit; else wine wineboot -i; touch "$WINEPREFIX/made"; fi'
}

# shellcheck disable=SC2016 # the inner shell expands it
wine_end() {
    have_wine || return 0
    wine_alone '
        rm -f "$WINE_USER"
        for user in "$WINEPREFIX.users"/*; do
            if kill -0 "${user##*/}"; then exit 0; else rm -f "$user"; fi
        done
        wineserver -k || true'
}

# Builds ps-record.exe and ps-record64.exe.
# shellcheck disable=SC2016 # the inner shell expands it
wine_build_recorders() {
    have_wine || return 0
    wine_alone 'make -s -j2 -C "$ROOT" BUILD="$BUILD" windows'
}
