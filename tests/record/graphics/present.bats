#!/usr/bin/env bats
# The README's line on each way of drawing, as an ordinary user who is refused perf events. It compares times, so
# it needs a quiet machine. Besides Wine and mingw-w64, it needs:
#     tests/deps xvfb libgl1 libgl1-mesa-dri libgl1:i386 libgl1-mesa-dri:i386 libsdl2-dev libvulkan-dev \
#         mesa-vulkan-drivers chocolate-doom freedoom

load ../../support/common
load ../../support/screen

# Root plays as nobody, in a folder that anyone may enter.
as_player() {
    local become=()
    ((EUID != 0)) || become=(setpriv --reuid=nobody --regid=nogroup --clear-groups)
    "${become[@]}" env HOME="$PLACE" XDG_RUNTIME_DIR="$PLACE" PATH="$PLACE:$PATH" "$PLACE/without-perf" "$@" 3>&- 4>&-
}

setup_file() {
    PLACE=$(mktemp -d /tmp/profstream-graphics.XXXXXX)
    export PLACE WINEPREFIX=$PLACE/wine WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe='
    export SDL_AUDIODRIVER=dummy SDL_VIDEODRIVER=x11
    cd "$PLACE" || return
    local sources=$BATS_TEST_DIRNAME target
    cp "$BUILD"/bin/ps-{record,resolve,why} .
    cc -o without-perf "$ROOT/tests/support/without-perf.c"
    cc -O1 -o xlib "$sources/xlib.c" -lX11
    cc -O1 -o sdl "$sources/sdl.c" -lSDL2
    cc -O1 -o vulkan "$sources/vulkan.c" -lX11 -lvulkan
    for target in i686 x86_64; do
        "$target-w64-mingw32-gcc" -O1 -o "$target.exe" "$sources/windows.c" -ld3d9 -lddraw -lopengl32 -lgdi32
    done
    ((EUID != 0)) || chown nobody .
    screen_start
    as_player sh -c 'mkdir wine && wineserver -p60 && wine wineboot -i' >boot.log 2>&1
}

teardown_file() {
    as_player sh -c 'wineserver -k; wineserver -w' || true
    screen_end
    rm -rf "$PLACE"
}

setup() {
    cd "$PLACE" || return
}

why() {
    # shellcheck disable=SC2016 # the inner shell expands it
    as_player bash -o pipefail -c 'ps-record "$@" | ps-resolve | ps-why --format json' - "$@" >why.json 2>log
}

# plays GAME API [FRAMES FPS]: the rate is within 2% of the game's own, and its three stutters come first, with
# their cause.
plays() {
    local game=("./$1") own
    [[ $1 != *.exe ]] || game=(wine "$1")
    why -- "${game[@]}" "$2" "${3:-300}" "${4:-60}" 3
    own=$(sed -n 's/^drew .* at \([0-9.]*\) fps .*/\1/p' log)
    jq -r --arg what "$*" --arg own "$own" \
        '"\($what): \(.overview.frames_per_second) fps for \($own), \(.overview.slow_frames) stutters"' why.json |
        tee -a "${FIGURES:-/dev/null}"
    jq -e --argjson own "$own" '(.overview.frames_per_second / $own - 1 | fabs) <= 0.02 and
        (.rows[0] | .frames == 3 and (.function | contains("Assets_Load")))' why.json
}

@test "Direct3D 9 under 32-bit Wine" { plays i686.exe d3d9; }
@test "DirectDraw under 32-bit Wine" { plays i686.exe ddraw; }
@test "GDI under 32-bit Wine" { plays i686.exe gdi; }
@test "OpenGL under 32-bit Wine" { plays i686.exe opengl; }
@test "Direct3D 9 under 64-bit Wine" { plays x86_64.exe d3d9; }
@test "DirectDraw under 64-bit Wine" { plays x86_64.exe ddraw; }
@test "GDI under 64-bit Wine" { plays x86_64.exe gdi; }
@test "OpenGL under 64-bit Wine" { plays x86_64.exe opengl; }
@test "SDL's renderer" { plays sdl renderer; }
@test "SDL's window surface" { plays sdl surface; }
@test "Vulkan" { plays vulkan vulkan; }

@test "Xlib, however it draws" {
    for way in whole sprites strips twice pair; do
        plays xlib "$way"
    done
}

@test "Xlib at up to 1000 frames a second" {
    for way in whole sprites strips; do
        plays xlib "$way" 3000 1000
    done
}

@test "a game that floods the server with drawing is let go" {
    as_player ps-record -o /dev/null -- ./xlib swarm 20 0 0 2>log
    grep 'at times the display was not watched' log
}

@test "chocolate-doom has its 35 frames a second" {
    # shellcheck disable=SC2016 # the inner shell expands it
    why --duration 10 -- sh -c 'echo $$ >pid; exec "$@"' - \
        /usr/games/chocolate-doom -iwad /usr/share/games/doom/freedoom1.wad -window -geometry 640x480
    kill -KILL "$(<pid)"
    jq -e '.overview.frames_per_second | debug | . / 35 - 1 | fabs <= 0.02' why.json
}
