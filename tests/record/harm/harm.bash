# Recording the programs in this folder: `load harm/harm`, after record. A test file builds them in the folders
# 32 and 64 of BATS_FILE_TMPDIR, and defines start_scene. With STRESS=full, every trial is longer and is run for
# both word sizes and at two rates.
# shellcheck disable=SC2016,SC2034,SC2154 # awk expands them; the test files and record.bash share variables

harm_teardown() {
    touch stop
    head -n 8 answers 2>/dev/null || true
    record_teardown
}

# Prints a line of `PERF BITS HZ TICKS` for each run. The short form takes the word sizes in turn.
runs() {
    local perf bits turn=$BATS_TEST_NUMBER
    for perf in ${PERF:-allowed refused}; do
        if [[ ${STRESS-} != full ]]; then
            echo "$perf $((32 << turn++ % 2)) 1000 300"
            continue
        fi
        for bits in 32 64; do
            echo "$perf $bits 1000 $((1000 * ${STRESS_SECONDS:-2}))"
            echo "$perf $bits 99 $((99 * ${STRESS_SECONDS:-2}))"
        done
    done
}

# The recorder itself says when the kernel forbids it perf events.
may_use_perf() {
    ps-record --frame-call main -o /dev/null -- true 2>perf-report || true
    ! grep -q perf_event_paranoid perf-report
}

has_reached() {
    grep -q '^fault' answers || ! kill -0 "$recorder" 2>/dev/null ||
        { has 1 "\$1 >= $1" && has 30 '$5 !~ /w/'; }
}

has_begun() {
    [[ -e ready ]] && has 2 1
}

# unharmed PROGRAM SCENE [CHECK...]: in each run the program finds no fault, and the check passes. Where perf
# events are allowed, a call of ptrace kills the recorder.
unharmed() {
    local perf bits hz ticks record count=0
    while read -r -u 5 perf bits hz ticks; do
        echo "perf events $perf, $bits bits, $hz Hz"
        record=(without-perf)
        if [[ $perf == allowed ]]; then
            may_use_perf || continue
            record=("${TRACING:-without-ptrace}")
        fi
        record+=(ps-record --hz "$hz" -o raw)
        rm -f ready recording stop
        : >raw
        ln -f "$BATS_FILE_TMPDIR/$bits"/* .
        start_scene "$1" "$2"
        PATIENCE=30 eventually has_begun
        touch recording
        PATIENCE=30 eventually has_reached $(($(latest_tick) + ticks))
        touch stop
        PATIENCE=20 eventually grep -qE '^(played|fault)' answers
        run -1 grep -m 5 '^fault' answers
        wait "$recorder"
        "${@:3}"
        count=$((count + 1))
    done 5< <(runs)
    ((count > 0)) || skip 'the kernel forbids perf events'
}

# stacks_obey IF THEN: a stack that matches the first pattern matches the second, or is flagged as unsure, and
# some do match. The patterns are for labels without addresses.
stacks_obey() {
    ps-resolve -a raw >resolved
    awk -F '\t' -v given="$1" -v wanted="$2" '
        /^#/ { next }
        { gsub(/ \(0x[0-9a-f]+\)/, "", $10) }
        $10 !~ given { next }
        $10 ~ wanted { right++; next }
        $5 ~ /[bg]/ { flagged++; next }
        wrong++ < 3 { print "wrong:", $5, $10 }
        END {
            print right + 0, "right,", flagged + 0, "flagged,", wrong + 0, "wrong"
            exit wrong > ENVIRON["MAY_MISS"] + 0 || right + flagged * ENVIRON["MAY_FLAG"] == 0
        }' resolved
}

# Under use_red, whatever is in a plugin or calls `think` is in red.
plugins_are_named() {
    local name
    # Without perf events, the very first swap is missed if the old library is back within microseconds.
    local -x MAY_MISS=0
    [[ $perf == allowed ]] || MAY_MISS=3
    for name in red ivy sky; do
        MAY_FLAG=1 stacks_obey "use_$name;((red|ivy|sky)[.]|(.*;)?think\$)" "use_$name;${name}[.]"
    done
    stacks_obey 'use_(red|ivy|sky);(red|ivy|sky)[.]' 'red;red|ivy;ivy|sky;sky'
}

stubs_keep_their_callers() {
    MAY_FLAG=1 stacks_obey 'hook;think$' 'play;run_stub;([[][^;]*;)?hook;think$'
}
