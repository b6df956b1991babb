#!/usr/bin/env bats
# ps-record --frame-call, on Linux and under Wine. Each test waits until calls are counted, and none is timed.
# shellcheck disable=SC2016 # awk expands them
# Seconds: 30

load ../support/common
load ../support/wine

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    local sources=$ROOT/tests/record/targets
    cc -O1 -pthread -o presenter "$sources/presenter.c" -ldl
    cc -O1 -shared -fPIC -o libscreen.so.1 "$sources/screen.c"
    wine_start
}

teardown_file() {
    wine_end
}

setup() {
    common_setup
    cp "$BATS_FILE_TMPDIR"/{presenter,libscreen.so.1} .
    unset DISPLAY
    mkfifo orders
    exec 7<>orders
    touch raw answers
    program=(./presenter ./libscreen.so.1) prefix=() orders=0
    ps-record --frame-call Present -o /dev/null -- true 2>probe || true
    if grep -q perf_event_paranoid probe; then skip 'the kernel forbids hardware breakpoints'; fi
}

teardown() {
    local pid
    for pid in $(jobs -p); do
        { kill -KILL "$pid" && wait "$pid"; } 2>/dev/null || true
    done
    exec 7>&-
}

eventually() {
    local deadline=$((SECONDS + 60))
    until "$@"; do
        ((SECONDS < deadline)) || { echo "never true: $*" && tail -n 5 raw answers && return 1; }
        sleep 0.02
    done
}

record() {
    "${prefix[@]}" ps-record -o raw "$@" -- "${program[@]}" <orders 2>answers 3>&- 7>&- &
    recorder=$!
}

has_answered() {
    awk -v least="$orders" '/^done/ { n++ } END { exit n < least }' answers
}

order() {
    echo "$*" >&7
    orders=$((orders + 1))
    eventually has_answered
}

# counts LABEL FUNCTION: calls the function a little, and says whether LABEL is what is counted.
counts() {
    order call "$2" 10 1000
    [[ $(awk '/^#frames / { last = $0 } END { print last }' raw) == "#frames source=call call=$1 tid="* ]]
}

finish() {
    exec 7>&-
    wait "$recorder"
}

# A pause of a second parts the calls that a test counts from those that it made while it waited.
last_burst_is() {
    local burst
    burst=$(awk -F '[ =]' '$1 == "#frame" { if ($5 - us >= 1e6) n = 0; n++; us = $5 } END { print n }' raw)
    echo "the last burst has $burst frames"
    ((burst == $1))
}

thousand_frames() {
    order load
    eventually counts "$1" "$2"
    # Among the first 30 frames, ps-frames could take the pause for start-up.
    order call "$2" 30 1000
    order call "$2" 1 1000000
    order call "$2" 999 0
    eventually last_burst_is 1000
    finish
    last_burst_is 1000
}

build_for_wine() {
    need_wine
    local sources=$ROOT/tests/record/targets
    "$1-w64-mingw32-gcc" -O1 -shared -o screen.dll "$sources/screen.c"
    "$1-w64-mingw32-gcc" -O1 "${@:2}" -o presenter.exe "$sources/presenter.c"
    program=(wine presenter.exe screen.dll)
}

@test "every call of a few nanoseconds in a library loaded later is a frame, which the samples and ps-frames show" {
    record --frame-call Present
    thousand_frames 'libscreen.so.1!Present' Present
    grep -Fx 'ps-record: counting frames by the calls of libscreen.so.1!Present' answers
    grep -x "#frames .* tid=$(sed -n 's/^#capture.* main=\([0-9]*\).*/\1/p' raw)" raw
    awk -F '\t' '
        BEGIN { frame = "-" }
        /^#frame / { split($0, part, /[ =]/); wrong += part[3] != frame + 1 || part[5] < us; frame = part[3]; us = part[5] + 0 }
        !/^#/ { wrong += $3 != frame || $2 < us; samples++ }
        wrong && !said++ { print "after frame " frame " at " us ": " $0 }
        END { exit wrong || !samples }' raw
    # Under the usual threshold, the waits between orders could be set aside as idle.
    ps-resolve raw | ps-frames --slower-than 600000 --format json |
        jq -e --argjson notes "$(grep -c '^#frame ' raw)" '.overview | debug | .exact_frames == $notes - 1 and .max_ms >= 1000'
}

@test "a module and a name, or a module and an offset, name the function too" {
    offset=$(nm libscreen.so.1 | awk '$3 == "Present" { sub(/^0*/, "", $1); print $1 }')
    record --frame-call 'LibScreen!Present'
    order load
    eventually counts 'libscreen.so.1!Present' Present
    finish
    exec 7<>orders
    orders=0
    : >answers
    record --frame-call "libscreen.so+0x$offset"
    thousand_frames "libscreen.so.1+0x$offset" Present
}

@test "a function of the exe is found by its symbol or its address" {
    cc -O0 -no-pie -pthread -o presenter "$ROOT/tests/record/targets/presenter.c" -ldl
    address=$(nm presenter | awk '$3 == "present" { print "0x" $1 }')
    record --frame-call present
    order load
    eventually counts 'presenter!present' Present
    finish
    exec 7<>orders
    orders=0
    : >answers
    record --frame-call "$address"
    order load
    eventually counts "presenter+$(printf %#x $((address - 0x400000)))" Present
}

@test "a C++ function is found by its demangled name" {
    need_command c++
    echo 'namespace gfx { struct Screen { void Flip(int); void operator!(); }; void Screen::Flip(int) {} void Screen::operator!() {} }' |
        c++ -x c++ -shared -fPIC -o libscreen.so.1 -
    finds() {
        exec 7<>orders
        orders=0
        : >answers
        record --frame-call "$1"
        order load
        eventually counts "libscreen.so.1!${1#libscreen!}" "$2"
        finish
    }
    finds gfx::Screen::Flip _ZN3gfx6Screen4FlipEi
    finds 'libscreen!gfx::Screen::Flip(int)' _ZN3gfx6Screen4FlipEi
    finds 'gfx::Screen::operator!' _ZN3gfx6ScreenntEv
}

@test "a breakpoint beside a busy loop moves into its function or to its caller, or else is removed" {
    grep -q AuthenticAMD /proc/cpuinfo || skip 'only AMD processors slow the code beside a breakpoint'
    cc -O1 -o crowded "$ROOT/tests/record/targets/crowded.c"
    # The first few frames may come before the breakpoint.
    counts_in_all() {
        run -0 ps-record -o raw --frame-call "$1" -- ./crowded "$1"
        echo "$output"
        [[ $output == *'ms for the breakpoints'* && $output != *removed* && $output =~ ([0-9]+)\ frames\ from ]]
        ((BASH_REMATCH[1] > $2 - 100 && BASH_REMATCH[1] <= $2))
    }
    counts_in_all Present_Long 400
    counts_in_all Present_Short 300
    run -0 ps-record -o raw --frame-call Present_Short -- ./crowded pointer
    [[ $output == *'the breakpoint was removed'* ]]
}

@test "auto counts a frame once when one present call makes another" {
    record
    order load
    eventually counts 'libscreen.so.1!glXSwapBuffers' glXSwapBuffers
    # While the inner function is called steadily, the outer one is not watched.
    counts_after_silence() { sleep 0.2 && counts "$@"; }
    eventually counts_after_silence 'libscreen.so.1!SDL_RenderPresent' SDL_RenderPresent
    thousand_frames 'libscreen.so.1!SDL_RenderPresent' SDL_RenderPresent
}

@test "auto follows a program from one present call to another, and across a reload" {
    record
    order load
    eventually counts 'libscreen.so.1!SDL_Flip' SDL_Flip
    order unload
    thousand_frames 'libscreen.so.1!SDL_GL_SwapWindow' SDL_GL_SwapWindow
}

@test "a thread that starts later is counted, up to its end" {
    record --frame-call Present
    order load
    order thread Present 2 1000000
    finish
    [ "$(grep -c '^#frame ' raw)" -eq 2 ]
    tid=$(sed -n 's/^#frames .* tid=//p' raw)
    grep "^#exit tid=$tid " raw
    run -1 grep "^#capture .* main=$tid " raw
}

@test "none and --frame-counter count no calls" {
    for option in --frame-call=none --frame-counter=0x0; do
        printf 'load\ncall SDL_Flip 100 2000\n' | ps-record -o raw "$option" -- "${program[@]}"
        grep -q '^#module .*libscreen' raw
        run -1 grep '^#frame' raw
    done
}

@test "a function that gives no frames is explained, and a malformed one refused" {
    explains() {
        run -0 ps-record -o raw --frame-call "$1" -- "${program[@]}" <<<$'load\ncall Present 1 500000'
        [[ $output == *"$2"* ]]
    }
    explains SDL_Flip 'no frames: SDL_Flip was never called'
    explains 'libscr!Present' 'no frames: no loaded module has libscr!Present'
    explains libscreen+0x10001000 'lies outside the module'
    for function in '!Present' 'a.dll!' +0x10 a.dll+16 a.dll+0xg; do
        run -2 ps-record --frame-call "$function" -- true
        [[ $output == *'--frame-call takes NAME'* ]]
    done
    run -2 ps-record --frame-call Present --frame-counter 0x1000 -- true
}

@test "where the kernel forbids breakpoints, auto records and a named function is refused, each with advice that works" {
    need_command strace
    prefix=(env ASAN_OPTIONS=detect_leaks=0 strace -f -b execve -o /dev/null -e trace=perf_event_open -e inject=perf_event_open:error=EPERM)
    run -1 "${prefix[@]}" ps-record --frame-call Present -- touch ran
    [[ $output == *'--frame-call: '*perf_event_paranoid* && ! -e ran ]]
    "${program[@]}" <orders >answers 3>&- 7>&- &
    target=$!
    order load
    "${prefix[@]}" ps-record -o raw -p "$target" 2>messages 3>&- 7>&- &
    recorder=$!
    eventually grep -qv '^#' raw
    finish
    grep 'no frames: the program has no DISPLAY, and breakpoints are forbidden' messages
    run -1 grep -e --frame-call -e sysctl messages
}

@test "a program runs on when the recorder is killed in the midst of its calls" {
    "${program[@]}" <orders >answers 3>&- 7>&- &
    target=$!
    order load
    echo call SDL_RenderPresent 4000000000 0 >&7
    for round in {1..10}; do
        : >messages
        ps-record -o /dev/null --hz 1000 -p "$target" 2>messages 3>&- 7>&- &
        eventually grep -q 'counting frames' messages
        kill -KILL $!
        wait $! || echo "round $round"
    done
    kill -TERM "$target"
    wait "$target" || ending=$?
    ((ending == 128 + 15))
}

@test "32-bit Wine: every call in a DLL is a frame, with the Windows thread's id" {
    build_for_wine i686
    record --frame-call 'screen.dll!Present'
    thousand_frames 'screen.dll!Present' Present
    grep -x "#frames .* tid=$(sed -n 's/^#capture.* main=\([0-9]*\).*/\1/p' raw)" raw
}

@test "under Wine, auto counts the calls on Direct3D's thread, and leaves the other threads their debug registers" {
    build_for_wine x86_64
    record
    order load
    order call SDL_Flip 500 1000
    counts_graphics() { order thread SDL_RenderPresent 500 1000 && grep -q '^#frame ' raw; }
    eventually counts_graphics
    sets_registers() { order registers && grep -q '^registers set' answers; }
    eventually sets_registers
    finish
    grep '^#frames source=call call=screen.dll!SDL_RenderPresent' raw
    run -1 grep SDL_Flip raw
}

@test "the Windows recorder refuses --frame-call by name" {
    need_wine
    wine_build_recorders
    run -1 wine "$BUILD/bin/ps-record.exe" --frame-call Present -- cmd /c exit
    [[ $output == *'--frame-call needs the Linux recorder'* ]]
}
