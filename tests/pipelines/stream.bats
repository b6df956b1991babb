#!/usr/bin/env bats
# The stream's reader and writer. restream parses each sample and spells it again from its fields.

load ../support/common

RAW=$ROOT/tests/data/v1-raw.stream
RESOLVED=$ROOT/tests/data/v1-resolved.stream

# sample [FIELD VALUE]: a good raw line, with one field replaced.
sample() {
    local fields=(1 2 3 4 m 0x00401000 a.exe+0x1000 401005 - -) IFS=$'\t'
    (($# == 0)) || fields[$1 - 1]=$2
    printf '%s\n' "${fields[*]}"
}

# reads_clean COMMAND...: the saved resolved stream, put through the command, reads as it did before.
reads_clean() {
    "$@" <"$RESOLVED" >changed
    run -1 cmp -s changed "$RESOLVED"
    restream changed >got
    cmp got "$RESOLVED"
}

@test "saved version 1 streams are read and written unchanged" {
    restream "$RAW" | cmp - "$RAW"
    restream "$RESOLVED" | cmp - "$RESOLVED"
}

@test "the saved version 1 stream keeps its meaning" {
    ps-fold "$RESOLVED" >folded
    diff - folded <<'END'
thread 36;main (0x401000) 1
thread 36;main (0x401000);World::step() (0x401200) 1
thread 36;main (0x401000);[outside game code] 1
thread 260;FUN_00402000;[ntdll.dll!NtDelayExecution] 1
END
}

@test "CRLF, a byte-order mark, empty lines, padded notes and upper-case hex change nothing" {
    reads_clean sed 's/$/\r/'
    reads_clean sed '1s/^/\xef\xbb\xbf/'
    reads_clean sed G
    reads_clean sed '/^#/s/$/\t\t/'
    reads_clean sed '/^[0-9]/s/0x7bc0c51c/0X7BC0C51C/'
}

@test "unknown flags, notes, keys and extra fields pass through" {
    { echo '#later a=b' && echo '#thread tid=4 colour=red' && sample 5 mzQ && sample 11 $'x\ty z'; } >stream
    restream stream | cmp - stream
}

@test "a frame may be unknown, and numbers may fill 64 bits" {
    { sample 3 - && sample 1 18446744073709551615 && sample 8 ffffffffffffffff@10,0; } >stream
    restream stream | cmp - stream
}

@test "a module's name may hold a plus" {
    [ "$(sample 7 libstdc++-6.dll+0x10 | restream | cut -f 7)" = libstdc++-6.dll+0x10 ]
}

@test "a capture whose first line was filtered away still starts anew" {
    cat "$RAW" "$RAW" >twice
    grep -v '^#profstream' twice | restream | cmp - twice
}

@test "empty input is an empty stream" {
    run -0 restream /dev/null
    [ -z "$output" ]
}

@test "a bad field is named with its line, after the lines before it are delivered" {
    for bad in 1:x 1:18446744073709551616 2:-1 3:1.5 4:4294967296 5:m1 5: 6:401000 6:0x 7:a.exe 7:a+1 \
        8:4g 8:1,,2 8:1@ 8:1@100000000 9:x 10:main 10:; do
        { sample && sample "${bad%%:*}" "${bad#*:}" && sample; } >stream
        fails_with "stream:2: field ${bad%%:*} " restream stream
        [ "$output" = "$(sample)" ]
    done
}

@test "a line with too few fields says how many it has" {
    fails_with 'ten tab-separated fields, and this line has 9' restream <(sample | cut -f 1-9)
}

@test "a note with a bad number is refused" {
    fails_with ':1: #thread has tid=main, which is not a number' restream <<<'#thread tid=main'
    fails_with 'thread id past 32 bits' restream <<<'#exit tid=4294967296'
    fails_with 'needs a version number' restream <<<'#profstream'
}

@test "a later version asks for an upgrade" {
    fails_with 'stream version 2, and this release reads version 1; upgrade' restream <<<'#profstream 2'
}

@test "spaces for tabs are traced to awk's OFS" {
    fails_with "OFS='\\t'" restream <(sample | awk '{ $1 += 1; print }')
}

@test "other separators and line ends are named" {
    fails_with "separated by ',', not tabs" restream <(sample | tr '\t' ,)
    fails_with "separated by ';', not tabs" restream <(sample | tr '\t' ';')
    fails_with 'lines end in CR alone' restream <(tr '\n' '\r' <"$RAW")
}

@test "UTF-16, gzip, a capture and other binary data are each named" {
    for encoding in UTF-16 UTF-16LE UTF-16BE; do
        fails_with 'UTF-16 text; convert it with: iconv' restream <(iconv -f UTF-8 -t "$encoding" "$RAW")
    done
    fails_with 'gzip data; unpack it' restream <(gzip <"$RAW")
    fails_with 'with ps-decode first' restream "$EXAMPLE/lantern.samples"
    fails_with 'binary data' restream "$EXAMPLE/lantern.exe"
}

@test "lines of the wrong stage name the tool that is missing or doubled" {
    fails_with 'pipe it through ps-resolve first' ps-fold "$RAW"
    grep -v '^#' "$RESOLVED" >resolved
    fails_with 'resolved already' ps-resolve --image "$EXAMPLE/lantern.exe" --exports "$EXAMPLE/exports" resolved
}

@test "a last line cut at any byte is left out and reported" {
    line=$(grep -m 1 '^0' "$RESOLVED")
    for ((size = 1; size < ${#line}; size++)); do
        printf '%s\n%s' "$line" "${line:0:size}" >stream
        status=0
        restream stream >got 2>message || status=$?
        [[ $status == 1 && $(<got) == "$line" && $(<message) == 'stream:2: the last line is cut short'* ]]
    done
    fails_with 'cut short' restream <(printf '#profstream 1\n#exit tid=26')
}

@test "zeros in any line are refused, and the lines before it are delivered" {
    local first damaged
    first=$(grep -m 1 -v '^#' "$RESOLVED")
    for damaged in '# a remark' '#exit tid=1 tick=2' "$first"; do
        # The longer run of text puts the zeros and the line feed in different reads.
        for length in 1 300000; do
            printf '%s\n%s\0\0%0*d\n' "$first" "$damaged" "$length" 0 >stream
            fails_with 'stream:2: a NUL byte' restream stream
            [[ $output == "$first" ]]
        done
    done
}

@test "a whole last sample needs no line feed" {
    grep -v '^#' "$RESOLVED" >stream
    head -c -1 stream | restream | cmp - stream
}

@test "the limits on words and on a line's length are kept and named" {
    sample 8 "$(seq -s , 65535)" >stream
    restream stream | cmp - stream
    fails_with 'more words than the limit of 65535' restream <(sample 8 "$(seq -s , 65536)")
    fails_with 'the limit of 16 MiB' restream <(tr '\0' 1 </dev/zero)
}
