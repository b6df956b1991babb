# A virtual screen of the test's own: `load ../support/screen`.

# screen_start [OPTION]...: starts Xvfb, and exports DISPLAY and SCREEN_PID.
screen_start() {
    local number
    mkfifo screen
    Xvfb -displayfd 1 -noreset -screen 0 640x480x24 -nolisten tcp "$@" >screen 2>/dev/null 3>&- 4>&- 7>&- &
    export SCREEN_PID=$!
    read -r number <screen
    rm screen
    export DISPLAY=:$number
}

# It may have been stopped, or be gone.
screen_end() {
    { kill -TERM "$SCREEN_PID" && kill -CONT "$SCREEN_PID"; } 2>/dev/null || true
}
