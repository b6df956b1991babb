# Recording the programs in tests/stress: `load ../support/stress`, after record. A test file sets `program`
# to the command, `exe` to its file, and `modes`. With STRESS=full, each trial runs in every mode.
# shellcheck disable=SC2154,SC2034 # the test files and record.bash share these variables

is_full() {
    [[ ${STRESS-} == full ]]
}

stress_setup() {
    common_setup
    ln "$BATS_FILE_TMPDIR"/built/* .
    touch raw answers
}

stress_teardown() {
    touch stop
    tail -n 20 answers report 2>/dev/null || true
    record_teardown
}

# copy_library FILE: makes the 300 libraries, each a file of its own.
copy_library() {
    tee lib{0..299}."${1##*.}" <"$1" >/dev/null
}

# The short form takes one mode for each test, in turn.
chosen_modes() {
    if is_full; then echo "${MODES:-${modes[*]}}"; else echo "${modes[BATS_TEST_NUMBER % ${#modes[@]}]}"; fi
}

# set_command MODE: sets `command` to the recorder with its options.
set_command() {
    local address
    command=(ps-record --hz 1000)
    case $1 in
    *no-perf) command=(without-perf "${command[@]}") ;;
    unprivileged) ((EUID != 0)) || command=(setpriv --bounding-set '-perfmon,-sys_admin' "${command[@]}") ;;
    last) command+=(--last 0.2) ;;
    dump) command+=(--dump dump) ;;
    frame-call) command+=(--frame-call present) ;;
    frame-counter)
        address=$(nm "$exe" | awk '$3 ~ /^_?frame_count$/ { print $1 }')
        command+=(--frame-counter "$address")
        ;;
    exe) command=(wine "$windows_recorder" --hz 200) ;;
    esac
}

# expect SCENARIO...: notes the answer that the program gives when it is left alone.
expect() {
    touch stop
    timeout 60 "${program[@]}" "$@" >expected 3>&-
    grep -q '^answer [0-9]' expected
}

start_target() {
    rm -f stop ready
    "${program[@]}" "$@" >answers 2>&1 3>&- &
    target=$!
    eventually test -e ready
}

# Prints the Unix id of the process that does the work. Wine may have left that to another than the one it began in.
unix_pid() {
    local thread
    if [[ $exe != *.exe ]]; then
        echo "${target:-$(value capture main)}"
        return
    fi
    for thread in /proc/[0-9]*/task/*; do
        if [[ $thread/cwd -ef . ]] && grep -qsx "$exe" "${thread%/task/*}/comm"; then
            cut -d / -f 3 <<<"$thread"
            return
        fi
    done
    return 1
}

# A flight recorder writes only when it is asked to, and catches that signal before it starts its third thread.
ask_for_save() {
    if [[ $mode == last ]] && grep -qs '^Threads:.[3-9]' "/proc/$recorder/status"; then
        kill -USR1 "$recorder" 2>/dev/null || true
    fi
}

has_samples() {
    ask_for_save
    grep -q '^[0-9]' raw
}

has_more_than() {
    has_samples && has "$1" 1
}

# start_recording MODE 'OPTION...' SCENARIO...: starts the program and its recorder.
start_recording() {
    local options pid
    mode=$1 target=''
    echo "mode $mode, scenario $3"
    set_command "$mode"
    read -ra options <<<"$2"
    rm -rf stop ready dump
    : >raw
    : >report
    case $mode in
    launched* | dump) "${command[@]}" "${options[@]}" -- "${program[@]}" "${@:3}" 2>answers 3>&- & ;;
    exe) "${command[@]}" "${options[@]}" -- "$exe" "${@:3}" 2>answers 3>&- & ;;
    *)
        start_target "${@:3}"
        pid=$(unix_pid)
        "${command[@]}" "${options[@]}" -p "$pid" 2>report 3>&- &
        ;;
    esac
    recorder=$!
}

# begin MODE SCENARIO...: returns once the program is at work and is being recorded.
begin() {
    start_recording "$1" '-o raw' "${@:2}"
    eventually test -e ready
    eventually has_samples
}

has_ended() {
    ! kill -0 "$1" 2>/dev/null
}

# end_target: the program ends when told to, with the answer that it gives unrecorded.
end_target() {
    touch stop
    eventually grep -qE '^(answer|fault)' answers
    grep -aE '^(answer|fault)' answers | diff - expected
    [[ ! $target ]] || wait "$target"
}

resolves() {
    local images=()
    [[ ! -d dump ]] || images=(--images dump)
    timeout 120 ps-resolve -a "${images[@]}" "$1" >resolved
    [ "$(grep -avc '^#' resolved)" -eq "$(grep -avc '^#' "$1")" ]
}

# The recorder ends, has counted its samples rightly, and all of them resolve.
end_recording() {
    eventually has_ended "$recorder"
    wait "$recorder"
    run -1 grep -a 'start.exe, which only waits' answers report
    [ "$(value recorded kept)" -eq "$(grep -avc '^#' raw)" ]
    resolves raw
}

end() {
    end_target
    end_recording
}

linger() {
    if is_full; then sleep "${STRESS_SECONDS:-1}"; else sleep 0.2; fi
}

# trial SCENARIO [CHECK...]: records it in each mode, and runs the check on what that leaves.
trial() {
    expect "$1"
    for mode in $(chosen_modes); do
        begin "$mode" "$1"
        linger
        end
        "${@:2}"
    done
}

has_no_tracer() {
    ! grep -qs '^TracerPid:.[1-9]' /proc/"$1"/task/*/status
}

# kill_at_random COUNT: kills so many recorders of one program, taking the modes that can attach in turn.
kill_at_random() {
    local count pid kinds=(attached no-perf last dump frame-call frame-counter)
    expect medley
    start_target medley
    pid=$(unix_pid)
    for ((count = 0; count < $1; count++)); do
        set_command "${kinds[count % ${#kinds[@]}]}"
        rm -rf dump
        : >raw
        "${command[@]}" -o raw -p "$pid" 2>report 3>&- &
        recorder=$!
        sleep "$(printf '0.%03d' $((RANDOM % 150)))"
        kill -KILL "$recorder"
        wait "$recorder" || [ $? -eq 137 ]
        eventually has_no_tracer "$pid"
        [[ ! -s raw ]] || resolves_as_far_as_it_goes raw
    done
    end_target
}

# A stream that was cut in the middle of a line gives all the samples before it.
resolves_as_far_as_it_goes() {
    if [[ ! $(tail -c 1 "$1") ]]; then
        resolves "$1"
        return
    fi
    timeout 120 ps-resolve -a "$1" >resolved 2>complaint || [ $? -eq 1 ]
    grep -a "$1" complaint
    # The very first sample may be the line that was cut.
    [ "$(grep -avc '^#' resolved || true)" -ge "$(sed '$d' "$1" | grep -avc '^#' || true)" ]
}
