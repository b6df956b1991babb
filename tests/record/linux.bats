#!/usr/bin/env bats
# ps-record on Linux and under Wine. Each test waits for what it needs to appear, and none is timed.
# shellcheck disable=SC2016,SC2030,SC2031 # awk expands them, and each test has its own recorder
# Seconds: 20

load ../support/common
load ../support/record
load ../support/wine

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    cc -O1 -pthread -o puppet "$ROOT/tests/record/targets/puppet.c" -ldl
    cc -O1 -shared -fPIC -o 'late one.so' "$ROOT/tests/record/targets/late.c"
    wine_start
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

# shellcheck disable=SC2154 # record.bash sets it
is_stopped() {
    [ -d "/proc/$target" ] && ! grep -h '^State:' /proc/"$target"/task/*/status | grep -vi 'stop'
}

# check_caller FILE LEAST: spin's caller is the word nearest the stack pointer, and the next is LEAST above.
check_caller() {
    local start end base words
    read -r start end < <(extent "$1" spin_below)
    base=$(value capture base)
    words=$(awk -F '\t' '$5 == "-" { words = $8 } END { print words }' raw)
    [[ $words =~ ^([0-9a-f]+)@0, ]]
    ((16#${BASH_REMATCH[1]} - base > start && 16#${BASH_REMATCH[1]} - base < end))
    ((16#${words##*@} > $2 && 16#${words##*@} < $2 + 16384))
}

@test "a command's capture names its exe, and its output and status go to stderr" {
    ps-record -- ./puppet <orders >raw 2>answers 3>&- 7>&- &
    recorder=$!
    tell hello
    eventually has 3 '$5 == "mw"'
    finish 7
    [ "$(value capture sha256)" = "$(sha256sum <puppet | cut -c -64)" ]
    [[ $(value capture bits) == 64 && $(value capture period_us) == 10101 ]]
    grep -x "#module base=$(value capture base) size=.* name=puppet path=$(pwd -P)/puppet" raw
    entry=$(readelf -h puppet | awk '/Entry point/ { print $NF }')
    (($(value thread start) == $(value capture base) + entry))
    [ "$(value recorded kept)" -eq "$(grep -vc '^#' raw)" ]
    [ "$(value exit tid)" = "$(value capture main)" ]
    grep -x 'ps-record: the command exited with status 7' answers
    run -1 grep did raw
}

@test "threads come and go, and every tick has each, running or waiting" {
    launch --hz 500 -- ./puppet
    tell start spin
    eventually grep -q 'name=busy%20bee' raw
    tid=$(value thread tid)
    eventually has 20 "\$4 == $tid && \$5 == \"-\""
    tell join
    eventually grep -q "^#exit tid=$tid " raw
    finish
    awk -F '\t' -v tid="$tid" '$5 ~ /m/ { main[$1] } $4 == tid && !($1 in main) { n++ } END { exit n > 1 }' raw
    run -1 grep "^#thread tid=$tid start" raw
    [[ $(value recorded threads_seen) == 2 && $(value recorded threads_present) == 2 ]]
    ps-resolve raw | ps-fold | grep "^thread $tid;.*spin_below[^;]*;spin "
}

@test "words carry their distance from the stack pointer, in 64 and 32 bits" {
    cc -m32 -O1 -pthread -o narrow "$ROOT/tests/record/targets/puppet.c" -ldl || skip 'cc cannot build for i386'
    for exe in puppet:64 narrow:32; do
        : >raw
        launch --hz 500 -- "./${exe%:*}"
        tell depth 300000
        tell start spin
        eventually has 10 '$5 == "-" && $7 !~ /libc/'
        kill "$recorder" && wait "$recorder"
        echo exit 0 >&7
        eventually test ! -e "/proc/$target/exe"
        [ "$(value capture bits)" = "${exe#*:}" ]
        check_caller "${exe%:*}" 300000
    done
}

@test "a stack deeper than the limit is flagged" {
    launch -- ./puppet
    tell depth 1100000
    tell start spin
    eventually has 1 '$5 == "l"'
    finish
}

@test "a library loaded late is announced before its words" {
    launch --hz 500 -- ./puppet
    ln -s "$BATS_FILE_TMPDIR/late one.so" late.so
    tell load ./late.so
    eventually grep -q 'name=late%20one.so path=/.*/late%20one.so$' raw
    read -r start end < <(extent late.so late)
    base=$(value 'module.*late' base)
    return_address=$(objdump -d late.so --start-address="$start" --stop-address="$end" |
        awk '/call/ { getline; sub(/:/, ""); print $1 }')
    word=$(printf '%x@' $((base + 16#$return_address)))
    eventually grep -q "$word" raw
    finish
    grep -m 1 -e "$word" -e name=late raw | grep '^#module'
}

@test "an exec opens a new capture" {
    cp puppet second
    echo other >>second
    launch -- ./puppet
    tell start spin
    echo exec ./second >&7
    eventually grep -q 'name=second' raw
    finish
    [ "$(grep -c '^#profstream 1$' raw)" -eq 2 ]
    [ "$(sed -n 's/^#capture sha256=\([^ ]*\).*/\1/p' raw)" = "$(sha256sum puppet second | cut -c -64)" ]
}

@test "a process is recorded on after its main thread has left" {
    launch --hz 500 -- ./puppet
    tell start spin
    echo leave >&7
    eventually grep -q "^#exit tid=$target " raw
    eventually has 10 "\$1 > $(value exit tick)"
    kill -KILL "$target"
    wait "$recorder"
    grep -x 'ps-record: the command was ended by signal 9' answers
}

@test "the target loses no signal, sees no EINTR, and may churn threads" {
    without-perf ps-record --hz 1000 -o raw -- ./puppet <orders 2>answers 3>&- 7>&- &
    recorder=$!
    eventually has 2 1
    for job in signal poll churn; do
        tell start "$job"
        eventually has 400 "\$5 !~ /m/ && \$1 > $(($(latest_tick) + 0))"
        tell join
    done
    finish
    [ "$(grep -c '^did join, faults 0$' answers)" -eq 3 ]
}

@test "a waiting thread is never stopped" {
    start_puppet
    eventually grep -q '^State:.S' "/proc/$target/status"
    before=$(grep ctxt_switches "/proc/$target/status")
    attach --hz 1000
    eventually has 50 '$5 == "mw"'
    [ "$(grep ctxt_switches "/proc/$target/status")" = "$before" ]
    # An order to exit would wake it.
    kill -TERM "$recorder"
    wait "$recorder"
    [ "$(value recorded held_us)" -eq 0 ]
}

@test "a user's SIGSTOP is kept" {
    start_puppet
    tell start spin
    attach --hz 1000
    kill -STOP "$target"
    eventually has 50 '$5 == "w"'
    kill "$recorder" && wait "$recorder"
    is_stopped
    kill -CONT "$target"
    tell join
}

@test "a killed recorder leaves the target running, with all its signals" {
    start_puppet
    tell start signal
    for _ in 1 2 3 4 5; do
        : >raw
        attach --hz 1000
        kill -KILL "$recorder"
        wait "$recorder" || true
        is_untraced
    done
    tell join
    grep -x 'did join, faults 0' answers
}

@test "Ctrl-C ends with all samples written, and the target runs on" {
    start_puppet
    attach
    kill -INT "$recorder"
    wait "$recorder"
    [ "$(value recorded kept)" -eq "$(grep -vc '^#' raw)" ]
    grep "fidelity 100.0%: $(value recorded kept) samples kept, 0 dropped" report
    tell hello
}

@test "Ctrl-C on a whole pipeline still gives its report" {
    start_puppet
    mkfifo to-resolve to-tally
    # The shell starts a job in the background with SIGINT ignored, which env undoes.
    env --default-signal=INT ps-tally <to-tally >table &
    local tally=$!
    env --default-signal=INT ps-resolve <to-resolve >to-tally &
    local resolve=$!
    ps-record -p "$target" >to-resolve 2>report &
    recorder=$!
    # Until it becomes ps-tally, the process is a shell, which catches the signal too.
    eventually grep -qx ps-tally "/proc/$tally/comm"
    eventually grep -q '^SigCgt:.*[2367abef]$' "/proc/$tally/status"
    kill -INT "$tally" "$resolve" "$recorder"
    wait "$tally"
    grep -q '^Recorded' table
}

@test "a blocked reader costs whole ticks, but no note, and holds no thread" {
    start_puppet
    tell start spin
    mkfifo pipe
    ps-record -p "$target" --hz 1000 --buffer 4K -o pipe 2>report 3>&- 7>&- &
    recorder=$!
    # A second writer stays for now, so that a recorder which failed cannot leave this waiting.
    exec 9<>pipe
    exec 8<pipe
    # Each tick wakes the recorder at most a few times, and a pipe holds a few hundred of them.
    has_run() { (($(awk '/^voluntary/ { print $2 }' "/proc/$recorder/status") > 2000)); }
    eventually has_run
    exec 9>&-
    tell join
    echo exit 0 >&7
    wait "$target"
    cat <&8 >raw
    wait "$recorder"
    (($(value recorded dropped) > 0 && $(value recorded kept) == $(grep -vc '^#' raw)))
    [ "$(grep -c '^#exit' raw)" -eq 2 ]
    awk -F '\t' '!/^#/ { n[$1]++ } END { for (tick in n) odd += n[tick] != 2; exit odd > 2 }' raw
    grep 'the reader fell behind' report
}

@test "--frame-counter takes the address that a disassembler shows" {
    read -r address _ < <(extent puppet frame_count)
    launch --frame-counter "$(printf %x "$address")" -- ./puppet
    tell frame
    eventually has 1 '$3 == 1001'
    finish
    [ "$(grep -v '^#' raw | cut -f 3 | uniq | xargs)" = '1000 1001' ]
}

@test "--exe waits for a process, and with a command takes only a descendant" {
    name=puppet-$$-$RANDOM
    mv puppet "$name"
    ps-record --exe "${name^^}" --duration 0.01 -o raw 2>report 3>&- 7>&- &
    recorder=$!
    eventually grep -q 'waiting for' report
    start_puppet "./$name"
    wait "$recorder"
    [ "$(value capture main)" = "$target" ]
    fails_with "no process named $name" ps-record --exe "$name" -- true
    # The launcher is gone before its child becomes the game.
    ps-record --exe "$name" --duration 0.01 -o raw -- \
        sh -c '(sleep 0.1; exec "./$0" <orders >/dev/null) & echo $! >child' "$name" 3>&- 7>&-
    [ "$(value capture main)" = "$(<child)" ]
}

@test "a request out of range is clamped, and says so" {
    start_puppet
    ps-record -p "$target" --hz 5000 --buffer 1 --duration 0.01 >raw 2>report
    grep -x 'ps-record: --hz 5000 is out of range, and was clamped to 1000' report
    [[ $(value capture period_us) == 1000 && $(value recorded clamped) == hz,buffer ]]
    ps-record -p "$target" --hz 0 --duration 0.01 >raw
    [[ $(value capture period_us) == 1000000 && $(value recorded ticks) == 1 ]]
}

@test "a recorder that is starved says that its shares are biased" {
    start_puppet
    attach --hz 1000
    kill -STOP "$recorder"
    # As long again as it has run, at the least.
    sleep "$(awk -F '\t' '!/^#/ { us = $2 } END { print 0.5 + us / 1e6 }' raw)"
    kill -CONT "$recorder"
    finish
    grep -E '^ps-record: [0-9]+% of the ticks were missed.* toward idle' report
    start_puppet
    ps-record -p "$target" --hz 5 --duration 0.01 >raw 2>report
    grep fidelity report
    run -1 grep missed report
}

@test "what cannot be recorded is refused with the cause" {
    fails_with './none: cannot run it: No such file or directory' ps-record -- ./none
    fails_with 'no process 2147483647 is running' ps-record -p 2147483647
    fails_with 'none/raw: No such file or directory' ps-record -o none/raw -- touch ran
    [ ! -e ran ]
    run -2 ps-record -p 2147483647 -- true
    run -2 ps-record --buffer 4X -- true
}

@test "where perf events are refused, a debugger in the way is named" {
    need_command strace
    start_puppet
    strace -qo /dev/null -p "$target" 3>&- 7>&- &
    eventually grep -q "^TracerPid:.$!" "/proc/$target/status"
    fails_with "process $! is tracing it; detach" without-perf ps-record -p "$target"
}

# check_wine ARCHITECTURE BITS
check_wine() {
    need_wine
    "$1-w64-mingw32-gcc" -O1 -o idler.exe "$ROOT/tests/record/targets/idler.c"
    launch -- wine idler.exe
    eventually grep -q '^threads .* end' answers
    read -r _ main suspended _ < <(grep '^threads' answers)
    eventually has 3 "\$4 == $main && \$5 == \"mw\" && \$7 ~ /^ntdll.dll/"
    eventually has 3 "\$4 == $suspended && \$5 == \"w\" && \$7 ~ /^idler.exe/"
    echo >&7
    wait "$recorder"
    [[ $(grep -c '^#capture' raw) == 1 && $(value capture bits) == "$2" && $(value capture main) == "$main" ]]
    [ "$(value capture sha256)" = "$(sha256sum <idler.exe | cut -c -64)" ]
    [ "wine-$(value system wine | sed 's/%.*//')" = "$(wine --version | cut -d ' ' -f 1)" ]
    size=$(objdump -p idler.exe | awk '/^SizeOfImage/ { print $2 }')
    grep -x "#module base=$(value capture base) size=$(printf %#x "0x$size") name=idler.exe path=$(pwd -P)/idler.exe" raw
    ps-resolve raw | ps-fold | grep "^thread $main;.*main[^;]*;_\?await_input"
}

@test "under Wine, a 32-bit program's waiting and suspended threads show their Windows stacks" {
    check_wine i686 32
}

@test "under Wine, so do a 64-bit program's" {
    check_wine x86_64 64
}

@test "a script that only waits for its child is told to name the child" {
    ps-record -o raw -- sh -c 'sleep 2; true' 2>report
    grep -F 'give --exe sleep' report
    ps-record -o raw -- sleep 0.2 2>report
    run -1 grep -F -- --exe report
}
