#!/usr/bin/env bats
# The real viewers load the example's exports, and give the counts of ps-tally.
# To run these: VIEWERS=$(.ci/viewers) make check TESTS=tests/tools/ps-export-viewers.bats
# shellcheck disable=SC2016 # jq's variables
# Seconds: 10

load ../support/common

setup() {
    [[ -n ${VIEWERS:-} ]] || skip 'VIEWERS does not name the folder that .ci/viewers fills'
    common_setup
    export PATH=$VIEWERS/bin:$PATH NODE_PATH=$VIEWERS/node_modules
    # The example's capture does not say who waits, so one thread is made to.
    ps-decode "$EXAMPLE/lantern.samples" |
        ps-resolve --image "$EXAMPLE/lantern.exe" --exports "$EXAMPLE/exports" |
        awk -F'\t' -v OFS='\t' '$4 == 256 && $5 == "o" { $5 = "ow" } 1' >stream
    ps-tally --format tsv stream >tally
    mapfile -t tids < <(awk -F'\t' '$2 == "summary" && $7 == "samples" && $3 { print $1 }' tally)
    [ "${#tids[@]}" -gt 1 ]
}

teardown() {
    [[ -z ${PROFILER_CLI_SESSION_DIR:-} ]] || {
        profiler-cli stop --all
        rm -r "$PROFILER_CLI_SESSION_DIR"
    }
}

# matches_tally FILE, of `tid self total name`. A leaf outside the program is in ps-tally's module table.
matches_tally() {
    awk -F'\t' -v OFS='\t' '
        { key = $1 OFS $7 }
        $2 == "self" && $7 !~ /^\[/ || $2 == "module" { self[key] = $3 }
        $2 == "inclusive" || $2 == "module" { total[key] = $3 }
        END { for (key in total) { split(key, part); print part[1], self[key] + 0, total[key], part[2] } }
    ' tally | sort >wanted
    [ "$(wc -l <wanted)" -gt 50 ]
    sort "$1" | diff wanted -
}

pprof_top() {
    pprof -top -nodefraction=0 -nodecount=10000 "$@" profile.pb.gz
}

# The command gives its daemon half a second to start, and the daemon carries on when that was too little.
load_in_profiler() {
    local try
    profiler-cli load "$1" --session s && return
    for ((try = 0; try < 100; try++)); do
        profiler-cli thread list --session s && return
        sleep 0.2
    done
    return 1
}

@test "pprof gives ps-tally's counts and time" {
    ps-export stream -o profile.pb.gz
    for tid in "${tids[@]}"; do
        pprof_top -sample_index=samples -tagfocus="tid=$tid" |
            sed -nE "s/^ *([0-9]+) +\S+% +\S+% +([0-9]+) +\S+% +/$tid\t\1\t\2\t/p"
    done >found
    matches_tally found
    ms=$(awk -F'\t' '$2 == "summary" && $7 == "samples" { print $5; exit }' tally)
    pprof_top -unit=ms -tagfocus="tid=${tids[0]}" | grep -F "accounting for ${ms}ms"
}

@test "the Firefox Profiler gives ps-tally's counts, and a marker for each frame" {
    ps-export stream -o profile.json.gz
    # Short, since it holds a socket.
    PROFILER_CLI_SESSION_DIR=$(mktemp -d)
    export PROFILER_CLI_SESSION_DIR PROFILER_CLI_NO_SYMBOLICATE=1
    load_in_profiler profile.json.gz
    for i in "${!tids[@]}"; do
        profiler-cli thread functions --thread "t-$i" --limit 0 --include-idle --json --session s |
            jq -r --arg tid "${tids[i]}" '.functions[] | [$tid, .selfSamples, .totalSamples, .name] | @tsv'
    done >found
    matches_tally found
    frames=$(cut -sf 3 stream | sort -u | wc -l)
    profiler-cli thread markers --thread t-0 --session s | grep -E "Frame +$frames markers"
}

@test "speedscope gives ps-tally's counts" {
    need_command chromium
    ps-export stream -o profile.speedscope.json
    node "$ROOT/tests/support/speedscope.cjs" profile.speedscope.json >found
    matches_tally found
}
