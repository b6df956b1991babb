#!/usr/bin/env bats
# Every tool, and every file that an option names, against what goes wrong with files and names.
# shellcheck disable=SC2030,SC2031,SC2086,SC2154 # each test sets its own command; words split; run sets stderr
# Seconds: 10

load ../support/common

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    cp "$EXAMPLE/lantern.samples" capture
    cp "$EXAMPLE/lantern.exe" exe
    cp -r "$EXAMPLE/exports" .
    ps-decode capture >raw
    ps-resolve --image exe --exports exports raw >resolved
    ps-functions --image exe "exports/lantern.functions.jsonl" >list
    "$ROOT/tests/support/write-profdata" 13 <<<'main 1 1' >profile
}

setup() {
    common_setup
    cp -r "$BATS_FILE_TMPDIR"/{capture,exe,exports,raw,resolved,list,profile} .
    mkdir out
}

# A sink's command takes a resolved stream as its last word.
TABLES=(ps-tally ps-tick ps-fold ps-calls 'ps-calls --traces' ps-annotate ps-frames ps-why)
EXPORTS=('ps-export --format '{pprof,firefox,speedscope})
SINKS=("${TABLES[@]}" "${EXPORTS[@]}" 'ps-diff resolved')

# Each is a file that would do, and a command that reads it from the path @.
OPERANDS=('capture ps-decode @' 'capture ps-report --image exe @' 'raw ps-resolve --image exe @'
    'list ps-functions @' 'profile ps-profdata @' 'resolved ps-diff @ resolved')
for sink in "${SINKS[@]}"; do OPERANDS+=("resolved $sink @"); done
IMAGES=('exe ps-resolve raw --image @' 'exe ps-report capture --image @' 'exe ps-functions --image @'
    'exe ps-annotate resolved --image @')
LISTS=('list ps-resolve raw --image exe --functions @' 'list ps-report capture --image exe --functions @'
    'list ps-annotate resolved --functions @')

# Each writes the file @.
WRITERS=('ps-report capture --image exe --folded @' 'ps-frames resolved --svg @' "${EXPORTS[@]/%/ resolved -o @}")

# each FUNCTION ROW...: call it for each row, with $good and the array $command set, where @ is $path.
each() {
    local row i
    for row in "${@:2}"; do
        echo "checking $row"
        read -ra command <<<"$row"
        [[ ${command[0]} == ps-* ]] || good=${command[0]} command=("${command[@]:1}")
        for i in "${!command[@]}"; do [[ ${command[i]} != @ ]] || command[i]=$path; done
        "$1"
    done
}

# refuses TEXT [PREFIX]...: the command exits 1, and says the text under its own name.
refuses() {
    status=0
    "${@:2}" "${command[@]}" >stdout 2>said || status=$?
    cat said
    [ "$status" -eq 1 ]
    grep -a "^${command[0]}: " said | grep -aF -- "$1"
}

is_clean() {
    local status=0
    LC_ALL=C grep -an $'[\x01-\x08\x0b-\x1f\x7f]\\|\xc2[\x80-\x9f]' "$@" || status=$?
    ((status == 1))
}

@test "a missing file, and a directory for a file, are named" {
    check() { refuses "$path: $cause"; }
    path=none cause='No such file' each check "${OPERANDS[@]}" "${IMAGES[@]}" "${LISTS[@]}"
    path=out cause='is a directory' each check "${OPERANDS[@]}" "${LISTS[@]}"
    path=out cause='is a directory' each check "${IMAGES[@]}"
    path=out cause='Is a directory' each check "${WRITERS[@]}" 'ps-record -o @ -- true'
    path=list cause='Not a directory' each check 'ps-resolve raw --images @' 'ps-resolve raw --image exe --exports @'
}

@test "a file that cannot be written is refused before any input is read" {
    check() { refuses 'none/file: No such file' && [ "$(wc -l <said)" -eq 1 ]; }
    echo junk | tee capture >resolved
    path=none/file each check "${WRITERS[@]}"
}

@test "an empty file is an empty stream, but no capture, image or list" {
    : >empty
    check() { "${command[@]}" </dev/null; }
    path=empty each check "${TABLES[@]/%/ @}" "${EXPORTS[@]/%/ @}" 'ps-resolve --image exe @'
    check() { refuses empty; }
    path=empty each check "${OPERANDS[@]:0:2}" "${IMAGES[@]}" "${LISTS[@]}" 'ps-diff resolved @' 'ps-profdata @'
}

@test "a FIFO that nobody serves is refused where a file belongs, and waited for as an operand" {
    mkfifo fifo unread operand
    mkdir catalogue
    mkfifo catalogue/builds.tsv
    ln -sf ../fifo exports/lantern.annotate.jsonl
    jobs=()
    check() {
        (mkdir "run${#jobs[@]}" && ln -s "$PWD"/* "run${#jobs[@]}" && cd "run${#jobs[@]}" && refuses "$cause") 3>&- &
        jobs+=($!)
    }
    path=fifo cause='fifo: is a pipe' each check "${IMAGES[@]}"
    path=fifo cause='is a FIFO that no program writes to' each check "${LISTS[@]}" \
        'ps-resolve raw --image exe --exports exports' 'ps-resolve raw --images . --catalogue catalogue'
    path=unread cause='unread: is a FIFO that no program reads' each check "${WRITERS[@]}"
    ps-fold operand 2>&1 >folded | { read -r notice && [[ $notice == *'waiting for one' ]] && cat resolved >operand; }
    ps-fold resolved | cmp - folded
    for job in "${jobs[@]}"; do wait "$job"; done
}

@test "a FIFO with a program at its other end serves as a file" {
    ps-resolve raw --image exe --functions <(cat list) | cmp - <(ps-resolve raw --image exe --functions list)
    ps-report capture --image exe --exports exports --folded /dev/fd/5 5>&1 >/dev/null | cmp - <(ps-fold resolved)
}

@test "a stream cut inside a line gives what the whole lines give, and then fails" {
    head -n 400 resolved >whole
    { cat whole && tail -n 1 whole | head -c 20; } >part
    check() {
        refuses 'part:401: the last line is cut short'
        cp whole part.whole && mv part part.cut && mv part.whole part
        "${command[@]}" | cmp - stdout
        mv part.cut part
    }
    path=part each check "${SINKS[@]/%/ @}"
}

@test "an image or an export cut anywhere is refused" {
    command=(ps-resolve raw --image part)
    for size in 1 2 63 64 130 200 400 1024 5000 30000; do
        head -c "$size" exe >part
        refuses part
    done
    command=(ps-resolve raw --image exe --exports exports)
    export=exports/lantern.functions.jsonl
    for size in $(($(wc -c <$export) - 2)) 20000 9999 140 139 50 1 0; do
        truncate -s "$size" $export
        refuses $export
    done
}

# From some read on, strace reports the end of the file.
@test "a file that shrinks while it is read is named" {
    need_command strace
    check() {
        cp "$good" shrinks
        # It ends after the first read where that leaves some of it, and otherwise before.
        local when=1
        [[ $good != @(exe|resolved) ]] || when=2
        ASAN_OPTIONS=${ASAN_OPTIONS-}:detect_leaks=0 refuses shrank \
            strace -fqo /dev/null -P "$PWD/shrinks" -e inject=read,pread64:retval=0:when=$when+
    }
    path=shrinks each check "${OPERANDS[@]}" "${IMAGES[@]}" "${LISTS[@]}"
}

# at_most KIB COMMAND...: no file may grow past that.
at_most() (
    ulimit -f "$1"
    "${@:2}" >/dev/null
)

@test "a full disk leaves the old file as it was, and no temporary one" {
    check() { refuses '/dev/full: cannot write: No space left'; }
    path=/dev/full each check "${WRITERS[@]}" 'ps-record -o @ -- sleep 0.3'
    echo old >out/file
    check() {
        refuses 'out/file: cannot write: File too large' at_most 1
        [[ $(ls -A out) == file && $(<out/file) == old ]]
    }
    path=out/file each check "${WRITERS[@]}"
}

@test "a full disk under --output-dir leaves no part of a copy" {
    need_command llvm-symbolizer
    { echo 'int main(void) { return 0; }' && seq -f '// padding %.0f' 200; } >game.c
    cc -g -no-pie game.c -o game
    printf '0\t0\t-\t1\tm\t0x%s\t-\t-\t-\t-\n' "$(nm game | sed -n 's/ T main$//p')" | ps-resolve --image game >one
    command=(ps-annotate one --source --base-dir "$PWD" --output-dir out)
    refuses 'game.c.annotated: cannot write: File too large' at_most 1
    [ -z "$(ls -A out)" ]
}

@test "a spool that cannot be made or filled is named, and leaves nothing" {
    for _ in {1..8}; do cat resolved; done >long
    command=(ps-frames long --select)
    TMPDIR=none refuses 'none: cannot keep a temporary file: No such file'
    TMPDIR=out refuses 'out: cannot keep a temporary file: File too large' at_most 100
    [ -z "$(ls -A out)" ]
}

@test "a closed pipe leaves a named file whole or absent" {
    mkfifo pipe
    exec 7<>pipe
    exec 8>pipe 7<&-
    check() {
        rm -f out/file
        "${command[@]}" >/dev/null
        mv out/file whole
        "${command[@]}" >&8 || [ $? -eq 141 ]
        [[ -z $(ls -A out) ]] || { [[ $(ls -A out) == file ]] && cmp whole out/file; }
    }
    path=out/file each check "${WRITERS[@]}"
}

@test "a file's name may hold anything, and reaches no terminal as a control" {
    name=$'-a "b\' \\%s%41<&>;\t\n\e[2J\xff\xc2\x9b'
    check() {
        cp -- "$good" "$name"
        # An operand with a leading dash comes after two.
        [[ $operand && ${command[-1]} == "$name" ]] && command=("${command[@]::${#command[@]}-1}" -- "$name")
        [[ $operand && ${command[1]} == "$name" ]] && command=("${command[0]}" -- "${command[@]:1}")
        "${command[@]}" >stdout 2>said
        [ -s stdout ]
        is_clean said
        [[ ${command[*]} == *pprof* ]] || is_clean stdout
        rm -- "$name"
        refuses 'No such file'
        is_clean said
    }
    path=$name operand=1 each check "${OPERANDS[@]}"
    path=$name operand='' each check "${IMAGES[@]}" "${LISTS[@]}"
    check() { "${command[@]}" >/dev/null && [ -s "./$name" ] && rm -- "$name"; }
    path=$name each check "${WRITERS[@]}"
    cp -- exe "$name"
    ps-resolve raw --image "$name" | ps-annotate | grep -c 'call '
}

@test "names of functions, modules and threads stay text in every format" {
    need_command python3
    name=$'-"\'\\<&]]>%s\e[2J\x01\xff\xc2\x9b\xef\xbf\xbf' coded='-%22%5c%3c&%09%0a%3b%1b[2J%00%ff%c2%9b'
    NAME=$name CODED=$coded LC_ALL=C awk -F'\t' -v OFS='\t' '
        function spoil(text, at,    n) { n = index(text, at); return n ? substr(text, 1, n - 1) "x" ENVIRON["NAME"] substr(text, n) : text }
        /^#thread/ { $0 = "#thread name=" ENVIRON["CODED"] substr($0, 8) }
        /^#(module|image)/ { sub(/(name|module|id)=/, "&%1b%0a%ff") }
        /^#/ { print spoil($0, " (0x"); next }
        { n = split($10, frames, ";"); $10 = ""
          for (i = 1; i <= n; i++) $10 = $10 (i > 1 ? ";" : "") spoil(spoil(frames[i], " (0x"), ".dll")
          print }' resolved >odd
    check() {
        "${command[@]}" >text 2>said
        [ -s text ]
        is_clean text said
        [[ ${command[0]} != ps-fold ]] || return 0
        "${command[@]}" --format tsv >rows 2>said
        is_clean rows said
        awk -F'\t' 'NR == 1 { n = NF } NF != n { exit 1 }' rows
        [[ ${command[0]} != ps-annotate ]] || return 0
        "${command[@]}" --format json >rows
        is_clean rows
        mv rows "${command[*]}.json"
    }
    path=odd each check "${TABLES[@]/%/ @}" 'ps-tally --by address @' 'ps-diff odd @'
    ps-export odd -o firefox.json
    ps-export odd -o odd.speedscope.json
    [ -s firefox.json ]
    [ -s odd.speedscope.json ]
    ps-frames odd --slower-than 1 --svg odd.svg >/dev/null
    python3 -c '
import glob, json, xml.dom.minidom
for name in glob.glob("*.json"):
    assert "<&]]>%s" in json.dumps(json.load(open(name, encoding="utf-8"))), name
assert "&lt;&amp;]]&gt;" in xml.dom.minidom.parse("odd.svg").toxml()'
}

@test "a name is no option or second question to a demangler" {
    printf '%s\n' '1000 10 --help' $'1010 10 _Z1a\r_Z1b' '1020 10 _Z1c _Z1d' '1030 10 _Z4lastv' >names
    run -0 --separate-stderr ps-functions names
    [[ ${#lines[@]} == 4 && ${lines[0]} == *' --help' && ${lines[3]} == *' last'* ]]
}
