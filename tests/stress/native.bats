#!/usr/bin/env bats
# Hostile Linux programs come to no harm, and their streams resolve. `make stress` runs the long form.
# shellcheck disable=SC2016,SC2030,SC2031,SC2034,SC2154 # awk expands them, and stress.bash shares variables
# shellcheck disable=SC2094 # is_clean only reads
# Seconds: 15

load ../support/common
load ../support/record
load ../support/stress

setup_file() {
    mkdir "$BATS_FILE_TMPDIR/built"
    cd "$BATS_FILE_TMPDIR/built" || return
    cc -O1 -pthread -o hostile "$ROOT/tests/stress/hostile.c" -ldl
    cc -O1 -shared -fPIC -o lib.so "$ROOT/tests/stress/library.c"
    copy_library lib.so
    local megabytes=1
    ! is_full || megabytes=100
    cc -O1 -shared -fPIC -DPADDING=$((megabytes << 20)) -o large.so "$ROOT/tests/stress/library.c"
}

setup() {
    stress_setup
    exe=hostile program=(./hostile)
    modes=(launched attached unprivileged no-perf launched-no-perf last dump frame-call frame-counter)
}

teardown() {
    stress_teardown
}

@test "threads that start and end by the thousand" {
    trial churn
}

@test "250 threads at once" {
    trial crowd
}

@test "a main thread that exits first" {
    trial orphans
}

@test "fork and vfork" {
    trial forks
}

@test "exec, from any thread, while the others are busy" {
    # The recorder could deadlock with about one exec in twenty, so there must be many.
    expect execs
    has_many() { has_samples && (($(grep -ac '^#capture' raw) >= 60)); }
    for mode in $(chosen_modes); do
        begin "$mode" execs
        eventually has_many
        end
    done
}

@test "libraries that are loaded in turn at one address" {
    # A sample can be misnamed only if the libraries changed places within its tick.
    are_told_apart() {
        ps-fold resolved | awk '
            /visit_first.*lib0.so!|visit_second.*lib1.so!/ { right += $NF }
            /visit_first.*lib1.so!|visit_second.*lib0.so!/ { wrong += $NF }
            END { print right, wrong; exit !(right > 0 && wrong < right / 4) }'
    }
    expect reloads
    for mode in $(chosen_modes); do
        begin "$mode" reloads
        eventually has_more_than 1500
        end
        are_told_apart
    done
}

@test "300 libraries" {
    has_all() { (($(grep -a '^#module.* name=lib[0-9]*.so' raw | sort -u | wc -l) == 300)); }
    trial libraries has_all
}

@test "a large library" {
    trial large grep -aq 'large.so.*visit' resolved
}

@test "recursion past the scan limit" {
    trial recursion has 1 '$5 ~ /l/'
}

@test "a storm of signals, each of them counted" {
    trial signals
}

@test "blocking calls neither fail with EINTR nor lose their timeout" {
    trial waits
}

@test "signals that the program ignores make no other thread's call fail with EINTR" {
    # In the other modes they still can: see CAVEATS in ps-record(1).
    perf stat -e task-clock:k true 2>/dev/null || skip 'perf is not installed, or may not look into the kernel here'
    expect ignored
    for mode in $(if is_full; then chosen_modes; else echo attached; fi); do
        [[ $mode != *no-perf && $mode != unprivileged ]] || continue
        begin "$mode" ignored
        linger
        end
        has 10 '$5 ~ /m/ && $5 !~ /w/'
    done
}

@test "SIGSTOP stops every thread, and SIGCONT lets them go on" {
    is_stopped() { [ "$(grep -sh '^State:' /proc/"$1"/task/*/status | cut -f 2 | sort -u)" = 'T (stopped)' ]; }
    expect medley
    for mode in $(chosen_modes); do
        begin "$mode" medley
        pid=$(value capture main)
        for _ in {1..10}; do
            kill -STOP "$pid"
            kill -CONT "$pid"
            kill -STOP "$pid"
            eventually is_stopped "$pid"
            kill -CONT "$pid"
            sleep 0.01
        done
        end
    done
}

@test "a second recorder shares the program" {
    expect medley
    for mode in $(chosen_modes); do
        begin "$mode" medley
        timeout 60 ps-record -p "$(value capture main)" --hz 997 --duration 0.2 -o second
        end
        resolves second
    done
}

@test "the samples that a debugger takes away are reported" {
    need_command strace
    expect recursion
    for mode in $(chosen_modes); do
        begin "$mode" recursion
        pid=$(value capture main)
        # It cannot attach in the moments for which the recorder holds the thread.
        debug() { timeout 0.3 strace -qo /dev/null -p "$pid" || [ $? -eq 124 ]; }
        eventually debug
        end
        (($(value recorded refused) > 0))
        cat answers report | grep 'were not taken.*a debugger'
    done
}

@test "a recorder that is killed at random moments" {
    if is_full; then kill_at_random 200; else kill_at_random 6; fi
}

@test "a reader that stalls holds up no thread, and the loss is counted" {
    expect medley
    start_target medley
    mkfifo pipe
    ps-record -p "$target" --hz 1000 --buffer 4K >pipe 2>report 3>&- &
    recorder=$!
    exec 8<pipe
    is_stalled() { grep -qs pipe_write /proc/"$recorder"/task/*/wchan; }
    eventually is_stalled
    linger
    end_target
    cat <&8 >raw
    wait "$recorder"
    (($(value recorded dropped) > 0 && $(value recorded kept) == $(grep -avc '^#' raw)))
    resolves raw
}

@test "a full disk ends the recording with its cause, and what was written resolves" {
    expect medley
    start_target medley
    for mode in attached last frame-call; do
        set_command "$mode"
        fails_with 'No space left on device' timeout 60 "${command[@]}" -p "$target" --duration 0.1 -o /dev/full
        [[ $stderr != *'fidelity 100'* ]]
    done
    fails_with 'File too large' timeout 60 prlimit --fsize=200000 ps-record -p "$target" --hz 1000 -o raw
    resolves_as_far_as_it_goes raw
    if is_full; then
        mkdir small
        on_small_disk() { timeout 60 unshare -rm sh -c 'mount -t tmpfs -o size=64k none small && exec "$@"' - "$@"; }
        fails_with 'No space left on device' \
            on_small_disk ps-record --dump small/dump --duration 0.5 -o raw -- sleep 1
        resolves raw
    fi
    end_target
}

@test "hostile names of threads, modules and functions stay text in every view and export" {
    local name=$'a\t\n;\033[31m\xff<&"%b' view
    objcopy --redefine-sym "visit_by_name=$name" hostile named
    cc -O1 -shared -fPIC -o plain.so "$ROOT/tests/stress/library.c"
    objcopy --redefine-sym "visit=$name" plain.so "$name.so"
    exe=named program=(./named)
    expect names "./$name.so"
    for mode in $(is_full && echo dump) frame-counter; do
        begin "$mode" names "./$name.so"
        eventually has_more_than 600
        end
        grep -a '^#module.* name=a%09%0a' raw
        grep -a '^#function module=a%09%0a' resolved
        LC_ALL=C grep -a '^#function .*label=a??:[^!]*$' resolved
        grep -a '^#thread .*name=t%09%0a' raw
    done
    # Text has no control character but tabs and line ends. A label keeps its other bytes, which may be in an old
    # code page, but a raw stream and JSON must be valid UTF-8.
    is_clean() { [ -e "$1" ] && ! LC_ALL=C grep -aP '[\x00-\x08\x0b-\x1f\x7f]' "$1"; }
    is_utf8() { is_clean "$1" && iconv -f UTF-8 -t UTF-8 "$1" >/dev/null; }
    is_utf8 raw
    is_clean resolved
    for view in ps-tally 'ps-tally --by address' ps-calls 'ps-calls --traces' ps-tick 'ps-tick --slow' ps-frames \
        ps-why ps-annotate 'ps-diff resolved'; do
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
    ps-frames --svg frames.svg resolved >/dev/null
    python3 -c 'import sys, xml.dom.minidom as dom; dom.parse(sys.argv[1])' frames.svg
    for format in firefox speedscope; do
        ps-export --format "$format" resolved | gzip -dcf >json
        is_utf8 json
        jq -e . json >/dev/null
    done
    ps-export --format pprof resolved | gzip -dc >pprof
    grep -ac '31m' pprof
    run -1 env LC_ALL=C grep -ac $'31m\xff' pprof
}
