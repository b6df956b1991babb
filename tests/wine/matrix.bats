#!/usr/bin/env bats
# ps-record under each arrangement of Wine, for `make check-wine`. Each Wine runs in a container, so its files
# are not where it says that they are.
# shellcheck disable=SC2016,SC2153,SC2154 # awk expands them, and the support files set these

load ../support/common
load ../support/record

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    i686-w64-mingw32-gcc -O1 -o idler32.exe "$ROOT/tests/record/targets/idler.c"
    x86_64-w64-mingw32-gcc -O1 -o idler64.exe "$ROOT/tests/record/targets/idler.c"
    i686-w64-mingw32-gcc -O1 -municode -o launcher.exe "$ROOT/tests/record/targets/guest.c"
    touch puppet
}

setup() {
    record_setup
    cp "$BATS_FILE_TMPDIR"/*.exe .
    export WINEARCH=win64 WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe='
    unset DISPLAY WAYLAND_DISPLAY
}

teardown() {
    record_teardown
    "${enter[@]}" sh -c 'wineserver -k; wineserver -w' || true
}

# start_wine VERSION WOW LOADER
start_wine() {
    root=$(realpath "$BUILD/wines")/$1-$2-$3
    enter=("$ROOT/tests/wine/enter" "$root")
    export WINEPREFIX=$BUILD/wines/prefix-$1-$2
    "$ROOT/tests/wine/arrange" "$BUILD/wines/$1" "$root" "$2" "$3"
    [[ $("${enter[@]}" wine --version) == wine-$1.* ]]
    mkdir -p "$WINEPREFIX"
    timeout 300 "${enter[@]}" sh -c 'wineserver -p60; wine cmd /c exit' </dev/null >boot.log 2>&1 3>&- 7>&-
}

# check_capture BITS WOW: the last capture shows the idler's three threads. It ends the idler.
check_capture() {
    local main suspended running side
    eventually grep -q '^threads .* end' answers
    read -r _ main suspended running _ < <(grep '^threads' answers)
    eventually has 5 "\$4 == $main && \$5 == \"mw\" && \$7 ~ /^ntdll.dll/"
    eventually has 5 "\$4 == $suspended && \$5 == \"w\" && \$7 ~ /^idler$1/"
    eventually has 5 "\$4 == $running && \$5 !~ /w/ && \$7 ~ /^idler$1/"
    echo >&7
    wait "$recorder"
    [[ $(value capture bits) == "$1" && $(value capture main) == "$main" ]]
    [ "$(value capture sha256)" = "$(sha256sum <"idler$1.exe" | cut -c -64)" ]
    [[ $(value 'module.*name=kernel32.dll' path) == "$root"/usr/* ]]
    # A 32-bit program has Wine's 32-bit Unix side only under the old WoW64.
    [[ $1$2 == 32old ]] && side=i386 || side=x86_64
    grep "^#module .* name=ntdll.so path=[^ ]*/$side-unix/" raw
    ps-resolve -a raw | ps-fold >folded
    grep "^thread $main;.*;main[^;]*;await_input.*;ntdll.dll!NtReadFile" folded
    grep "^thread $suspended;.*BaseThreadInitThunk[^;]*;spin" folded
    grep "^thread $running;.*BaseThreadInitThunk[^;]*;spin" folded
    : >raw
}

# check_wine VERSION WOW LOADER
check_wine() {
    start_wine "$@"
    for bits in 32 64; do
        echo "$bits bits, launched"
        launch -- "${enter[@]}" wine "idler$bits.exe" run
        check_capture "$bits" "$2"

        echo "$bits bits, attached"
        : >answers
        ln "idler$bits.exe" "idler$bits-$$.exe"
        "${enter[@]}" wine "idler$bits-$$.exe" run <orders >answers 3>&- 7>&- &
        target=$!
        eventually grep -q '^threads .* end' answers
        loader=$(readlink "/proc/$target/exe")
        if [[ $3 == preloader ]]; then [[ $loader == *-preloader* ]]; else [[ $loader != *-preloader* ]]; fi
        if [[ $bits$2 == 32new || $bits$2 == 64old ]]; then
            # The first loader had the other word size, so Wine has run the program in another process.
            ps-record -p "$target" --duration 0.01 2>report >/dev/null
            grep "give --exe idler$bits-$$.exe" report
            ps-record --exe "idler$bits-$$" -o raw 3>&- 7>&- &
            recorder=$!
        else
            attach
        fi
        check_capture "$bits" "$2"
    done
    echo 'through a launcher'
    launch -- "${enter[@]}" wine launcher.exe launch 'idler64.exe run'
    check_capture 64 "$2"
}

@test "Wine 8, with the old WoW64 and no preloader" {
    check_wine 8 old plain
}

@test "Wine 8, with the old WoW64 and the preloader" {
    check_wine 8 old preloader
}

@test "Wine 8, with the new WoW64 and no preloader" {
    check_wine 8 new plain
}

@test "Wine 8, with the new WoW64 and the preloader" {
    check_wine 8 new preloader
}

@test "Wine 10, with the old WoW64 and no preloader" {
    check_wine 10 old plain
}

@test "Wine 10, with the old WoW64 and the preloader" {
    check_wine 10 old preloader
}

@test "Wine 10, with the new WoW64 and no preloader" {
    check_wine 10 new plain
}

@test "Wine 10, with the new WoW64 and the preloader" {
    check_wine 10 new preloader
}
