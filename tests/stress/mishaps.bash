# What can befall a recording, whether native or under Wine: `load mishaps`, after stress.
# shellcheck disable=SC2154,SC2034 # the test files and stress.bash share these variables
# shellcheck disable=SC2094 # is_clean only reads

is_stopped() {
    [ "$(grep -sh '^State:' /proc/"$1"/task/*/status | cut -f 2 | sort -u)" = 'T (stopped)' ]
}

# wineserver reads memory for the Windows recorder by a SIGSTOP of its own, and can take ours for that one.
has_stopped() {
    [[ $mode != exe ]] || kill -STOP "$1"
    is_stopped "$1"
}

stop_and_continue() {
    local pid
    expect medley
    for mode in $(chosen_modes); do
        begin "$mode" medley
        pid=$(unix_pid)
        for _ in {1..10}; do
            kill -STOP "$pid"
            kill -CONT "$pid"
            kill -STOP "$pid"
            eventually has_stopped "$pid"
            kill -CONT "$pid"
            sleep 0.01
        done
        end
    done
}

add_second_recorder() {
    expect medley
    for mode in $(chosen_modes); do
        begin "$mode" medley
        timeout 60 ps-record -p "$(unix_pid)" --hz 997 --duration 0.2 -o second
        end
        resolves second
    done
}

# It cannot attach in the moments for which the recorder holds the thread.
debug() {
    timeout 0.3 strace -qo /dev/null -p "$1" || [ $? -eq 124 ]
}

add_debugger() {
    need_command strace
    expect recursion
    for mode in no-perf $(! is_full || chosen_modes); do
        begin "$mode" recursion
        eventually debug "$(unix_pid)"
        end
        # Otherwise the recorder does not use ptrace, and loses nothing.
        [[ $mode == *no-perf ]] || continue
        (($(value recorded refused) > 0))
        cat answers report | grep 'were not taken.*a debugger'
    done
}

is_stalled() {
    ask_for_save
    python3 -c 'import os, select; exit(bool(select.select([], [os.open("pipe", os.O_WRONLY)], [], 0)[1]))'
}

stall_reader() {
    expect medley
    mkfifo pipe
    for mode in $(chosen_modes); do
        start_recording "$mode" '--buffer 4K -o pipe' medley
        exec 8<pipe
        eventually test -e ready
        eventually is_stalled
        for _ in {1..5}; do
            ask_for_save
            sleep 0.05
        done
        end_target
        cat <&8 >raw
        exec 8<&-
        end_recording
        (($(value recorded dropped) > 0))
    done
}

has_given_up() {
    ask_for_save
    has_ended "$recorder"
}

fill_disk() {
    expect medley
    for mode in $(chosen_modes); do
        start_recording "$mode" '-o /dev/full' medley
        eventually has_given_up
        status=0
        wait "$recorder" || status=$?
        ((status == 1))
        cat answers report | grep -aE 'full: .*(No space left on device|[Dd]isk .*full)'
        run -1 grep -a 'fidelity 100' answers report
        end_target
    done
}

# Text has no control character but tabs and line ends. A label keeps its other bytes, which may be in an old
# code page, but a raw stream and JSON must be valid UTF-8.
is_clean() {
    [ -e "$1" ] && ! LC_ALL=C grep -aP '[\x00-\x08\x0b-\x1f\x7f]' "$1"
}

is_utf8() {
    is_clean "$1" && iconv -f UTF-8 -t UTF-8 "$1" >/dev/null
}

hostile_name=$'a\t\n;\033[31m\xff<&"%b'

# The stream `raw` and `resolved` have that name for a function, and it stays text in every view and export.
names_stay_text() {
    local format view views=(ps-tally 'ps-tally --by address' ps-calls 'ps-calls --traces' ps-tick ps-annotate)
    views+=(ps-why 'ps-diff resolved')
    [[ $mode != frame-* ]] || views+=('ps-tick --slow' ps-frames)
    is_utf8 raw
    is_clean resolved
    for view in "${views[@]}"; do
        echo "$view"
        $view --show-all resolved >text 2>messages
        is_clean text
        is_clean messages
        $view --format json resolved >json
        is_utf8 json
        jq -e . json >/dev/null
        $view --format tsv resolved >table
        is_clean table
        [ "$(awk -F '\t' '{ print NF }' table | sort -u | wc -l)" -eq 1 ]
    done
    ps-fold resolved >folded
    is_clean folded
    [ "$(awk '{ n += $NF } END { print n }' folded)" -eq "$(grep -avc '^#' raw)" ]
    if [[ $mode == frame-* ]]; then
        ps-frames --svg frames.svg resolved >/dev/null
        python3 -c 'import sys, xml.dom.minidom as dom; dom.parse(sys.argv[1])' frames.svg
    fi
    for format in firefox speedscope; do
        ps-export --format "$format" resolved | gzip -dcf >json
        is_utf8 json
        jq -e . json >/dev/null
    done
    ps-export --format pprof resolved | gzip -dc >pprof
    grep -ac '31m' pprof
    run -1 env LC_ALL=C grep -ac $'31m\xff' pprof
}
