# Driving ps-record and tests/record/targets/puppet.c: `load ../support/record`. The stream goes to the file `raw`.
# shellcheck disable=SC2016 # awk expands them

# It expects the puppet to have been built in BATS_FILE_TMPDIR.
record_setup() {
    common_setup
    cp "$BATS_FILE_TMPDIR/puppet" .
    mkfifo orders
    exec 7<>orders
    touch raw answers
    recorder='' target=''
}

record_teardown() {
    local pid pids
    pids=$(jobs -p)
    # All are killed before any is awaited, since a process cannot end while a stopped recorder traces it.
    for pid in $pids; do
        kill -KILL "$pid" 2>/dev/null || true
    done
    for pid in $pids; do
        wait "$pid" 2>/dev/null || true
    done
    # A launched puppet ends with its input.
    exec 7>&-
}

# eventually COMMAND...: it succeeds within a minute, or PATIENCE seconds.
eventually() {
    local deadline=$((SECONDS + ${PATIENCE:-60}))
    until "$@"; do
        ((SECONDS < deadline)) || { echo "never true: $*" && tail -n 5 raw answers | cut -c -300 && return 1; }
        sleep 0.02
    done
}

# has N CONDITION: at least N samples meet the awk condition.
has() {
    awk -F '\t' -v least="$1" "!/^#/ && NF == 10 && ($2) { n++ } END { exit n < least }" raw
}

# The last line may not be whole yet.
latest_tick() {
    grep -v '^#' raw | tail -n 2 | sed -n 1p | cut -f 1
}

# value KIND KEY: its value in the last note that starts so.
value() {
    sed -n "/^#$1/s/.* $2=\([^ ]*\).*/\1/p" raw | tail -n 1
}

launch() {
    ps-record -o raw "$@" <orders 2>answers 3>&- 7>&- &
    recorder=$!
    eventually has 1 1
    target=$(value capture main)
}

start_puppet() {
    : >answers # or `tell` could count an earlier puppet's
    "${1:-./puppet}" <orders >answers 3>&- 7>&- &
    target=$!
    tell hello
}

attach() {
    ps-record -p "$target" "$@" >raw 2>report 3>&- 7>&- &
    recorder=$!
    eventually has 1 1
}

tell() {
    local before
    before=$(grep -c '^did ' answers || true)
    echo "$*" >&7
    answered() { (($(grep -c '^did ' answers || true) > before)); }
    eventually answered
}

finish() {
    echo "exit ${1:-0}" >&7
    wait "$recorder"
}

is_untraced() {
    [ -d "/proc/$target" ] && ! grep -q '^TracerPid:.[1-9]' /proc/"$target"/task/*/status
}

# extent FILE SYMBOL: its start and end in the file, in decimal.
extent() {
    local start size
    read -r start size _ < <(nm -S "$1" | grep " $2\$")
    echo $((16#$start)) $((16#$size + 16#$start))
}
