#!/usr/bin/env bats
# ps-record finds the game behind a launcher, a container, and a Wine that is laid out in another way.
# shellcheck disable=SC2016,SC2030,SC2031 # awk and sh expand them, and each test has its own recorder
# Seconds: 15

load ../support/common
load ../support/record
load ../support/wine

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    cc -O1 -pthread -o puppet "$ROOT/tests/record/targets/puppet.c" -ldl
    cc -O1 -o wine64-preloader.static "$ROOT/tests/record/targets/mock_wine.c"
    wine_start
    have_wine || return 0
    x86_64-w64-mingw32-gcc -O1 -o idler.exe "$ROOT/tests/record/targets/idler.c"
    i686-w64-mingw32-gcc -O1 -municode -o launcher.exe "$ROOT/tests/record/targets/guest.c"
}

teardown_file() {
    wine_end
}

setup() {
    record_setup
}

teardown() {
    record_teardown
}

need_programs() {
    need_wine
    cp "$BATS_FILE_TMPDIR"/{*.exe,wine64-preloader.static} .
}

# ends_with GAME ORDER: the game gets the last capture, and the recording ends when the order ends the game.
ends_with() {
    eventually has 5 "\$5 == \"mw\" && \$8 ~ /,/"
    eventually grep -q "^#module .* name=$1 " raw
    echo "$2" >&7
    wait "$recorder"
    [ "$(value capture sha256)" = "$(sha256sum <"$1" | cut -c -64)" ]
}

@test "a script is followed to the program that it waits for, past its helpers" {
    launch -- sh -c 'mkdir made; ./puppet | cat; exit 4'
    ends_with puppet 'exit 0'
    grep "^ps-record: following the command to puppet (process $(value capture main))" answers
    grep -x 'ps-record: the command exited with status 4' answers
    run -1 grep -e name=mkdir -e name=cat raw
}

@test "a script is followed to a program that starts after the script has gone" {
    launch -- sh -c '(sleep 0.3; exec ./puppet <orders) &'
    ends_with puppet 'exit 0'
}

@test "a script's programs are recorded in turn, and the time between them is not missed" {
    cp puppet second
    echo other >>second
    launch -- sh -c './puppet; sleep 1; ./second; true'
    eventually grep -q name=puppet raw
    echo exit 0 >&7
    ends_with second 'exit 0'
    awk -F '\t' '/^#capture/ { all += us } !/^#/ { us = $2 } END { print all + us }' raw >sampled_us
    (($(value recorded us) < $(<sampled_us) + 900000))
}

@test "a program keeps the recording while it has children, and a shell that works is recorded" {
    need_command perl
    launch -- perl -e 'system "./puppet"'
    tell hello
    eventually has 30 1
    finish
    [ "$(grep -c '^#capture' raw)" -eq 1 ]
    run -1 grep name=puppet raw
    ps-record --duration 0.1 -o raw -- bash -o pipefail -c 'until [[ -e stop ]]; do :; done' 3>&- 7>&-
    touch stop
    grep name=bash raw
}

@test "an exe that starts the game and exits is followed to it" {
    need_programs
    launch -- wine launcher.exe launch idler.exe
    ends_with idler.exe ''
    grep 'following the command to idler.exe' answers
}

@test "a script is followed through Wine, whose own programs are passed over" {
    need_programs
    launch -- sh -c 'wine cmd /c exit </dev/null; wine idler.exe; true'
    ends_with idler.exe ''
    run -1 grep -e name=cmd.exe -e name=wineserver raw
}

@test "Proton's command line names the game, which other programs may precede" {
    need_programs
    printf '#!/bin/sh\nwine launcher.exe launch none.exe </dev/null\nwine "$2"\n' >proton
    chmod +x proton
    launch -- ./proton waitforexitandrun "$PWD/idler.exe"
    ends_with idler.exe ''
    [ "$(grep -c '^#capture' raw)" -eq 1 ]
}

@test "a file in a container gets a path that outlasts the process" {
    unshare --map-root-user --mount true || skip 'user namespaces are not allowed'
    mkdir 'the game' inside
    mv puppet 'the game'
    launch -- unshare --map-root-user --mount sh -c 'mount --bind "the game" inside && exec inside/puppet'
    eventually grep -q name=puppet raw
    finish
    [ "$(value 'module.*name=puppet' path)" = "$(pwd -P)/the%20game/puppet" ]
}

@test "the system-call frame is found where Wine had it before 10.9, and has it since" {
    need_programs
    for slot in 0x328 0x378; do
        : >raw
        launch -- ./wine64-preloader.static idler.exe "$slot"
        eventually has 3 '$4 == 36 && $5 == "mw" && $7 == "idler.exe+0x1010"'
        printf '\n\n' >&7
        wait "$recorder"
    done
}

@test "a suspended thread is found on a signal stack that lies apart from its TEB" {
    need_programs
    launch -- ./wine64-preloader.static idler.exe 0x378 suspended
    eventually has 3 '$4 == 36 && $5 == "mw" && $7 ~ /^wine64-preloader/'
    printf '\n\n' >&7
    wait "$recorder"
}

@test "a process that mapped an exe, and then became Wine's start.exe, is left for the one that runs it" {
    need_programs
    mkdir x86_64-windows
    cp idler.exe x86_64-windows/start.exe
    cp idler.exe game.exe
    THEN='unset THEN; ./wine64-preloader.static game.exe 0x378 <&0 &
        exec -a start.exe ./wine64-preloader.static x86_64-windows/start.exe 0x378' \
        launch -- ./wine64-preloader.static idler.exe 0x378
    printf '\n\n' >&7
    eventually grep -q '^#module .* name=game.exe ' raw
    exec 7>&-
    wait "$recorder"
}

@test "a Wine whose layout is unknown is refused, and nothing is written" {
    need_programs
    ./wine64-preloader.static idler.exe 0x300 <orders 3>&- 7>&- &
    fails_with 'no place that is known from Wine 8 to 11' ps-record -p $! --duration 1
    [ -z "$output" ]
}

@test "--last saves when Wine's debugger takes the program, which lives on" {
    need_programs
    ./wine64-preloader.static idler.exe 0x378 <orders 3>&- 7>&- &
    ps-record -p $! --last 60 -o raw 2>answers 3>&- 7>&- &
    recorder=$!
    echo >&7
    eventually has 1 '$4 == 36'
    grep 'the program crashed, or a debugger took it: saved' answers
    echo >&7
    wait "$recorder"
}
