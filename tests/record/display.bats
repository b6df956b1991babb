#!/usr/bin/env bats
# ps-record counts frames from the X server. A game is held until its window is watched, and nothing is timed.
# shellcheck disable=SC2016,SC2030,SC2031,SC2034,SC2154 # awk expands them, and record.bash shares variables
# Seconds: 22

load ../support/common
load ../support/record
load ../support/screen
load ../support/wine

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    command -v Xvfb >/dev/null || return 0
    cc -O1 -o puppet "$ROOT/tests/record/graphics/xlib.c" -lX11
    screen_start
}

teardown_file() {
    [ -z "${SCREEN_PID-}" ] || screen_end
}

setup() {
    need_command Xvfb
    record_setup
    mv puppet game
    export HELD=1
}

teardown() {
    [ -z "${own_wine-}" ] || wine_end
    # A server that is killed would leave its socket behind.
    [ -z "${own_screen-}" ] || { screen_end && wait "$SCREEN_PID"; } || true
    record_teardown
}

frames() {
    grep -c '^#frame ' raw || true
}

has_frames() {
    (($(frames) >= $1))
}

# play COMMAND...: records a game that draws slowly until it is let go.
play() {
    : >raw
    launch -- "$@"
    eventually has_frames 1
}

# let_go: the game hides its window for a moment, and plays. Sets `drawn` to the number of frames from then on.
let_go() {
    echo >&7
    wait "$recorder"
    drawn=$(awk '$1 == "#frame" && (n || /hidden/) { n++ } END { print n + 0 }' raw)
    echo "$drawn frames"
}

@test "each frame counts once and in order, however many reports it makes, and at any rate" {
    # A busy machine can hold a game up in mid-frame. tests/unit/drawing.c has the exact counts.
    for way in whole sprites strips pair; do
        play ./game "$way" 200 0 0
        let_go
        ((drawn >= 190 && drawn <= 220))
    done
    cat answers
    grep -x '#frames source=display' raw
    grep -x "ps-record: $(frames) frames from the display" answers
    awk -F '\t' '
        BEGIN { frame = "-" }
        /^#frame / { split($0, part, /[ =]/); wrong += frame != "-" && part[3] != frame + 1 || part[5] < us; frame = part[3]; us = part[5] + 0 }
        !/^#/ { wrong += $3 != frame || $2 < us; samples++ }
        END { exit wrong || !samples }' raw
}

@test "where the display shows nothing a present function counts, and its frames do not count twice when it does" {
    ps-record --frame-call main -o /dev/null -- true || skip 'the kernel forbids hardware breakpoints'
    cc -O1 -rdynamic -o game "$ROOT/tests/record/graphics/xlib.c" -lX11
    play ./game bypass 60 100 0
    let_go
    [ "$(grep '^#frames ' raw | cut -d ' ' -f 2,3)" = 'source=call call=game!SDL_Flip' ]
    grep -x "ps-record: $(frames) frames from the calls of game!SDL_Flip" answers
    has_frames 60
}

@test "a window that is replaced or unmapped is followed, and the gap is marked" {
    for way in replace hide; do
        play ./game "$way" 40 100 0
        let_go
        [ "$(grep -c '^#frame .* hidden=1$' raw)" -eq 2 ]
        ((drawn > 20 && drawn <= 40))
    done
}

@test "a window within another program's is found, and that program's drawing is not counted" {
    ./game host 1000000 200 0 <<<'' >window 3>&- 7>&- &
    eventually test -s window
    PARENT_WINDOW=$(<window) play ./game whole 20 0 0
    let_go
    ((drawn == 20))
}

@test "the program's own DISPLAY and authority are used, and only a local display" {
    # One entry: any address, any display, and the cookie.
    printf '\377\377\0\0\0\0\0\022MIT-MAGIC-COOKIE-1\0\0200123456789abcdef' >.Xauthority
    own_screen=1
    screen_start -auth .Xauthority
    local own=$DISPLAY
    unset DISPLAY XAUTHORITY
    for authority in XAUTHORITY=.Xauthority "HOME=$PWD"; do
        play env "DISPLAY=$own" "$authority" ./game whole 10 0 0
        let_go
        ((drawn == 10))
    done
    DISPLAY=localhost$own run -0 ps-record -o raw -- sleep 0.1
    [[ $output == *"no frames: the program's DISPLAY is not a local one"* ]]
}

@test "a server that is stopped or dies holds up neither the ticks nor the end" {
    own_screen=1
    screen_start
    kill -STOP "$SCREEN_PID"
    timeout 60 ps-record -o raw -- sleep 0.2
    has 1 1
    kill -CONT "$SCREEN_PID"
    launch -- cat
    screen_end
    wait "$SCREEN_PID"
    eventually has 1 "\$1 > $(latest_tick) + 10"
    exec 7>&-
    wait "$recorder"
    grep "no frames: display $DISPLAY" answers
}

@test "a game draws on while the recorder is stopped" {
    ./game sprites 2000 0 0 <orders >drew 3>&- 7>&- &
    target=$!
    attach
    eventually has_frames 1
    kill -TSTP "$recorder"
    eventually grep -q '^State:.T' "/proc/$recorder/status"
    echo >&7
    eventually grep -q '^drew 2000' drew
    kill -CONT "$recorder"
    wait "$recorder"
}

@test "the recording goes to the process that shows the frames, past a helper that is still or draws on" {
    { cat game && echo other; } >helper
    chmod +x helper
    mkfifo never
    for helper in 'host 1 0 0' 'whole 1000000 100 0'; do
        : >raw
        launch -- sh -c "env -u HELD ./helper $helper <>never & read -r _; ./game whole 10 0 0; kill \$!"
        eventually grep -q name=helper raw
        [[ $helper == host* ]] || eventually has_frames 50
        echo >&7
        eventually grep -q '^#module .* name=game ' raw
        let_go
        [ "$(value capture sha256)" = "$(sha256sum <game | cut -c -64)" ]
    done
}

@test "a windowed Windows program that sets all four debug registers runs as it does unrecorded" {
    need_wine
    i686-w64-mingw32-gcc -O1 -o game.exe "$ROOT/tests/record/graphics/windows.c" -ld3d9 -lddraw -lopengl32 -lgdi32
    # A prefix keeps to the display that it started on, and the other files share one that has none.
    export WINEPREFIX=$WINEPREFIX-display
    wine_start
    own_wine=1
    run -0 ps-record -o raw -- wine game.exe registers 100 60 0
    [[ $output == *'4 traps'* && $output == *'frames from the display'* ]]
}
