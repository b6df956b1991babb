#!/usr/bin/env bats
# `--frame-call auto` on real present calls. Besides Wine and mingw-w64, this needs:
#     tests/deps xvfb libgl1 libgl1-mesa-dri libgl1:i386 libgl1-mesa-dri:i386 chocolate-doom freedoom

load ../../support/common
load ../../support/wine

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    mkfifo display
    Xvfb -displayfd 1 -screen 0 640x480x24 -nolisten tcp >display 2>/dev/null 3>&- 4>&- &
    export SCREEN_PID=$!
    read -r number <display
    export DISPLAY=:$number
    wine_start
}

teardown_file() {
    wine_end
    kill "$SCREEN_PID"
}

setup() {
    common_setup
}

# draws TARGET API FUNCTION: at least 98% of 200 frames are counted, once each, by that function.
draws() {
    [ -e draw.exe ] ||
        "$1-w64-mingw32-gcc" -O1 -o draw.exe "$BATS_TEST_DIRNAME/draw.c" -ld3d9 -lddraw -lopengl32 -lgdi32
    ps-record -o raw -- wine draw.exe "$2" 200 >log 2>&1 3>&- 4>&-
    [ "$(grep '^#frames ' raw | cut -d ' ' -f 2)" = "call=$3" ]
    frames=$(grep -c '^#frame ' raw)
    echo "$2: $frames frames"
    ((frames >= 196 && frames <= 200))
}

draws_all() {
    need_wine
    draws "$1" d3d9 'wined3d.dll!wined3d_swapchain_present'
    draws "$1" ddraw 'wined3d.dll!wined3d_swapchain_present'
    draws "$1" opengl 'opengl32.dll!wglSwapBuffers'
}

@test "Direct3D 9, DirectDraw and OpenGL under 32-bit Wine" {
    draws_all i686
}

@test "Direct3D 9, DirectDraw and OpenGL under 64-bit Wine" {
    draws_all x86_64
}

@test "chocolate-doom's frames are those of SDL, and not also those of OpenGL" {
    HOME=$PWD SDL_AUDIODRIVER=dummy /usr/games/chocolate-doom -iwad /usr/share/games/doom/freedoom1.wad -window \
        >/dev/null 2>&1 3>&- 4>&- &
    run ps-record -o raw -p $! --duration 8
    kill -KILL $!
    [[ $output == *'counting frames by the calls of libSDL2'*'!SDL_RenderPresent'* ]]
    # The game runs at 35 frames a second at most.
    ps-resolve raw | ps-frames --format json | jq -e '.overview | .exact_frames > 20 and .p50_ms > 25'
}
