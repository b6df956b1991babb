#!/usr/bin/env bats
# ps-decode, on captures built byte by byte.

load ../support/common

# header: 64 fixed bytes, the threads to byte 84, the modules to 125, and a code range to 137.
# Variables replace its parts.
header() {
    # shellcheck disable=SC2086 # each part is a list of values
    pack s:M2SAMPLE "4:${version:-2}" s:0123456789abcdefGHIJKLMNOPQRSTUV 4:0x400000 "8:${hz:-1000}" 4:4000 \
        "4:${main:-7}" ${threads:-4:2 4:7 4:0 4:9 4:0x401200} \
        ${modules:-4:2 4:0x400000 4:0x9000 2:8 s:game.exe 4:0x7bc00000 4:0x1000 2:9 s:ntdll.dll} \
        ${ranges:-4:1 4:0x401000 4:0x402000}
}

# record CLOCK TICK FRAME TID IP FLAGS [WORD]...
record() {
    local words=("${@:7}")
    pack "8:$1" "4:$2" "4:$3" "4:$4" "4:$5" "2:${#words[@]}" "2:$6" "${words[@]/#/4:}"
}

# Its records end at bytes 173, 201 and 233.
small_capture() {
    header
    record 5000 0 3 7 0x401010 0 0x401100 0x401abc
    record 5001 0 3 9 0x7bc0051c 1
    record 5004 1 4 7 0x1234 0 0x401100
}

# fields LIST: those fields of the samples in the file `capture`, on one line.
fields() {
    ps-decode capture | cut -sf "$1" | paste -sd ' '
}

@test "a capture becomes its header's notes and a line for each sample" {
    small_capture >capture
    run -0 --separate-stderr ps-decode capture
    diff - <(tr '\t' '|' <<<"$output") <<'END'
#profstream 1
#capture sha256=303132333435363738396162636465664748494a4b4c4d4e4f50515253545556 base=0x400000 bits=32 period_us=4000 main=7
#thread tid=7
#thread tid=9 start=0x401200
#module base=0x400000 size=0x9000 name=game.exe
#module base=0x7bc00000 size=0x1000 name=ntdll.dll
#code start=0x401000 end=0x402000
0|0|3|7|m|0x00401010|game.exe+0x1010|401100,401abc|-|-
0|1000|3|9|l|0x7bc0051c|ntdll.dll+0x51c|-|-|-
1|4000|4|7|m|0x00001234|-|401100|-|-
END
}

@test "time is rounded down, never negative, and right where clock x 10^6 passes 64 bits" {
    hz=3000000000 header >capture
    for clock in 100 6099 99 $((100 + 3000000000 * 86400 + 3000)); do record "$clock" 0 0 7 1 0; done >>capture
    [ "$(fields 2)" = '0 1 0 86400000001' ]
}

@test "ticks run on through a wrap" {
    { header && for tick in 0xfffffffe 0xffffffff 0 2; do record 0 "$tick" 0 7 1 0; done; } >capture
    [ "$(fields 1)" = '4294967294 4294967295 4294967296 4294967298' ]
}

@test "frames run on through a reset and through a wrap" {
    { header && for at in 0:500 1:501 2:0 3:2; do record 0 "${at%:*}" "${at#*:}" 7 1 0; done; } >capture
    [ "$(fields 3)" = '500 501 501 503' ]
    { header && record 0 0 0xffffffff 7 1 0 && record 0 1 1 7 1 0; } >capture
    [ "$(fields 3)" = '4294967295 4294967297' ]
}

@test "a tick has the frame of its first record" {
    { header && record 0 0 5 7 1 0 && record 0 0 6 9 1 0 && record 0 1 6 7 1 0; } >capture
    [ "$(fields 3)" = '5 5 6' ]
}

@test "where modules overlap, the first listed holds the address" {
    modules='4:2 4:0x2000 4:0x1000 2:1 s:a 4:0x1000 4:0x3000 2:1 s:b' header >capture
    for ip in 0xfff 0x1fff 0x2000 0x2fff 0x3000 0x4000; do record 0 0 0 7 "$ip" 0; done >>capture
    [ "$(fields 7)" = '- b+0xfff a+0x0 a+0xfff b+0x2000 -' ]
}

@test "a module's name can forge neither a field nor a line" {
    {
        modules='4:1 4:0x1000 4:0x1000 2:7 s:a 2:0x0920 2:0x250a s:é' header
        record 0 0 0 7 0x1001 0
    } >capture
    [ "$(fields 7)" = 'a%20%09%0a%25é+0x1' ]
    ps-decode capture | grep -x '#module base=0x1000 size=0x1000 name=a%20%09%0a%25é'
}

@test "an exit is noted once, and is no sample" {
    { header && record 0 0 0 9 1 0 && record 1 1 0 9 0 2 && record 2 2 0 9 0 2; } >capture
    [ "$(fields 1)" = 0 ]
    [ "$(ps-decode capture | grep '^#exit')" = '#exit tid=9 tick=1' ]
}

@test "a record may have 65535 words" {
    { header && pack 8:0 4:0 4:0 4:7 4:1 2:65535 2:0 && head -c $((4 * 65535)) /dev/zero | tr '\0' A; } >capture
    [ "$(fields 8 | tr , '\n' | grep -cx 41414141)" -eq 65535 ]
}

@test "a capture cut among its records yields the whole ones, then the offset" {
    small_capture >capture
    ps-decode capture >whole
    local start=137 count=7 end size status
    for end in 173 201 233; do
        head -n "$count" whole >wanted
        head -c "$start" capture | ps-decode | cmp - wanted
        for ((size = start + 1; size < end; size++)); do
            status=0
            head -c "$size" capture | ps-decode >got 2>message || status=$?
            [[ $status == 1 && $(<message) == "ps-decode: stdin: byte $start: the capture ends inside"* ]]
            cmp got wanted
        done
        start=$end count=$((count + 1))
    done
}

@test "a capture cut anywhere in its header yields only a message" {
    header >capture
    for ((size = 1; size < 137; size++)); do
        status=0
        head -c "$size" capture | ps-decode >got 2>message || status=$?
        [[ $status == 1 && ! -s got && $(<message) =~ byte\ ([0-9]+):\ the\ capture\ ends\ inside\ its\ header ]]
        [ "${BASH_REMATCH[1]}" -le "$size" ]
    done
}

@test "a record of an unlisted thread stops the reading there" {
    { header && record 0 0 0 7 1 0 && record 0 0 0 8 1 0 && record 0 1 0 7 1 0; } >capture
    fails_with 'capture: byte 165: this record is of thread 8' ps-decode capture
    [ "$(grep -vc '^#' <<<"$output")" -eq 1 ]
}

@test "a damaged header is refused with its cause" {
    fails_with 'byte 8: this is M2SAMPLE version 3' ps-decode <(version=3 header)
    fails_with 'the clock rate is 0' ps-decode <(hz=0 header)
    fails_with 'the main thread, 8, is not among' ps-decode <(main=8 header)
    fails_with 'byte 64: the header claims 4097 threads' ps-decode <(threads=4:4097 header)
    fails_with 'byte 84: the header claims 4097 modules' ps-decode <(modules=4:4097 header)
    fails_with 'byte 125: the header claims 97 code ranges' ps-decode <(ranges=4:97 header)
}

@test "what is no capture is named for what it is" {
    small_capture >capture
    fails_with 'the input is empty' ps-decode /dev/null
    fails_with 'gzip data' ps-decode <(gzip <capture)
    fails_with 'this is text' ps-decode <(ps-decode capture)
    fails_with 'does not start with M2SAMPLE' ps-decode "$EXAMPLE/lantern.exe"
    fails_with 'is a directory' ps-decode .
    fails_with 'absent: No such file' ps-decode absent
}

@test "operands, a pipe, and captures joined with cat all give the same lines" {
    small_capture >capture
    { ps-decode capture && ps-decode capture; } >twice
    ps-decode capture - < <(dd if=capture bs=1 status=none) | cmp - twice
    cat capture capture | ps-decode | cmp - twice
}

@test "a bad capture does not keep the next operand from being read" {
    small_capture >capture
    fails_with 'absent: No such file' ps-decode absent capture
    ps-decode capture | diff - <(printf '%s\n' "$output")
}

@test "a line comes out while the capture is still being written" {
    mkfifo in out
    ps-decode <in >out 3>&- &
    exec 7>in 8<out
    { header && record 0 42 0 7 1 0; } >&7
    line=$(timeout 20 grep -m 1 -v '^#' <&8)
    exec 7>&- 8<&-
    wait $!
    [[ $line == $'42\t'* ]]
}

@test "a stretched capture has the samples asked for, with time running on" {
    stretch "$EXAMPLE/lantern.samples" 20000 | ps-decode >raw
    [ "$(grep -vc '^#' raw)" -eq 20000 ]
    cut -sf 2 raw | sort -cn
}
