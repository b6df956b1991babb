# What the sections of `make bench` share. A section is an executable tests/bench/NN-name that sources this,
# and then runs in a folder of its own, which is removed at its end. RUNS, SAMPLES and BASELINE tune a run.
set -euo pipefail
export LC_ALL=C

ROOT=$(cd "${BASH_SOURCE[0]%/*}/../.." && pwd)
SHARED=$(realpath -m "${SHARED:-$ROOT/../shared}")
[[ ${BASELINE:-} != */* ]] || BASELINE=$(realpath "$BASELINE")
unset "${!PS_@}"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

declare -A fastest_us its_cpu largest_kb # by the title of a row

# heading TITLE: start a table.
heading() {
    reference_us='' floor_us='' fastest_us=() largest_kb=()
    printf '\n%s\n%9s %9s %9s %11s %9s  %s\n' "$1" seconds CPU 'peak MB' 'x original' 'x floor' what
}

# measure [--original | --floor] TITLE COMMAND: print a row for the fastest of RUNS runs of a shell command.
# The processor time is that of all its processes. The memory is that of its largest process. Later rows say how many times as fast they are as the row marked
# --original, and how many times as long they take as the one marked --floor.
measure() {
    local role='' best_us peak_kb run start us kb user system
    [[ $1 != --* ]] || { role=$1 && shift; }
    best_us=${fastest_us[$1]:-0} peak_kb=${largest_kb[$1]:-0}
    for ((run = 0; run < ${RUNS:-3}; run++)); do
        start=${EPOCHREALTIME/./}
        command time -f '%M %U %S' -o peak bash -o pipefail -c "$2" >/dev/null 2>messages || {
            cat messages >&2
            return 1
        }
        us=$((${EPOCHREALTIME/./} - start))
        read -r kb user system <peak
        ((best_us > 0 && us >= best_us)) || its_cpu[$1]=$((10#${user/./} + 10#${system/./}))
        best_us=$((best_us == 0 || us < best_us ? us : best_us)) peak_kb=$((kb > peak_kb ? kb : peak_kb))
    done
    fastest_us[$1]=$best_us largest_kb[$1]=$peak_kb
    [[ $role != --original ]] || reference_us=$best_us
    [[ $role != --floor ]] || floor_us=$best_us
    printf '%9.3f %9.2f %9.1f %11s %9s  %s\n' "${best_us}e-6" "${its_cpu[$1]}e-2" "$((peak_kb * 1024))e-6" \
        "$(ratio "$reference_us" "$best_us")" "$(ratio "$best_us" "$floor_us")" "$1"
}

# in_turns FUNCTION: its rows run once each, RUNS times over, so that a slow spell of the machine hits them alike.
in_turns() {
    local round
    for ((round = 1; round < ${RUNS:-3}; round++)); do
        RUNS=1 "$1" >/dev/null
    done
    RUNS=1 "$1"
}

ratio() {
    if [[ $1 && $2 ]]; then printf '%.1f' "$((1000 * $1 / $2))e-3"; else echo -; fi
}

# each_capture FUNCTION: call it under a heading for each long capture: the corpus's, or else the example's.
# It finds the files long.samples, raw and resolved, and the program as game.exe and exports/.
each_capture() {
    each_source with_capture "$1"
}

# each_source FUNCTION [ARGUMENT]: call it with each capture's folder, the samples to stretch it to, and that.
each_source() {
    if [[ -d $SHARED/corpus ]]; then
        "$1" "$SHARED/corpus/arena" "${SAMPLES:-2000000}" "${@:2}"
        "$1" "$SHARED/corpus/ledger" "${SAMPLES:-1000000}" "${@:2}"
    else
        "$1" "$ROOT/examples/lantern" "${SAMPLES:-2000000}" "${@:2}"
    fi
}

with_capture() {
    local name=${1##*/}
    ln -sfn "$1/$name.exe" game.exe
    ln -sfn "$1/exports" exports
    stretch "$1/$name.samples" "$2" >long.samples
    ps-decode long.samples >raw
    ps-resolve --image game.exe --exports exports raw >resolved
    heading "${0##*/[0-9][0-9]-}: $name, $2 samples ($(megabytes long.samples), $(megabytes raw) as raw lines, \
$(megabytes resolved) resolved)"
    in_turns "$3"
}

megabytes() {
    echo "$(($(wc -c <"$1") / 1000000)) MB"
}
