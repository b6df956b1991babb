#!/usr/bin/env bats
# What ps-why makes of the notes on files, peers, the kernel and rivals, in made-up games.
# shellcheck disable=SC2016 # awk expands them
load ../support/common

# play SCRIPT: 200 frames at 10 ms a tick, into the file `stream`. In every fortieth the awk SCRIPT runs, and can
# call note(KIND, KEYS) and spend(TICKS, FLAGS, STACK, KIND, KEYS). The last two give a note for each tick.
play() {
    awk -v OFS='\t' -v tick=0 '
        function note(kind, keys) { print "#" kind " tick=" tick " tid=1 " keys }
        function spend(ticks, flags, stack, kind, keys) {
            for (; ticks-- > 0; tick++) {
                if (kind) note(kind, keys)
                print tick, tick * 10000, f, 1, "m" flags, "0x00401000", "-", "-", 0, "main;Frame;" stack
            }
        }
        BEGIN {
            print "#profstream 1\n#capture period_us=10000 main=1"
            call = "Load;[libc.so.6!read]"
            for (f = 0; f < 200; f++) {
                print "#frame number=" f " us=" tick * 10000
                if (f % 40 == 20) { '"$1"' }
                spend(1, "", "Draw")
                spend(1, "wor", "Ask;[libc.so.6!poll]", "io", "call=poll file=socket: peer=bystander ticks=64")
            }
        }' >stream
}

# says SENTENCE COLUMNS: of the first cause, on the screen and in TSV.
says() {
    COLUMNS=80 ps-why stream | sed '/Steady cost/,$d' >answer
    cat answer
    grep -qxF "   $1" answer
    run ! grep bystander answer
    [ "$(columns <stream)" = "$2" ]
}

columns() {
    ps-why --format tsv | awk -F '\t' '
        NR == 1 { for (i = 1; i <= NF; i++) if ($i == "outside") at = i }
        NR == 2 { print $at, $(at + 1), $(at + 2), $(at + 3) }'
}

@test "one note names the file of a whole wait, also after grep and a selection" {
    play 'note("io", "call=read file=/maps/e%201.pak ticks=64"); spend(1, "wor", call); spend(9, "wo", call)'
    says 'It was reading /maps/e 1.pak.' 'file /maps/e 1.pak 0 0'
    [ "$(ps-frames --select stream | columns)" = 'file /maps/e 1.pak 0 0' ]
    [ "$(grep -e '^#' -e Load -e Draw stream | columns)" = 'file /maps/e 1.pak 0 0' ]
}

@test "a note ends with its wait, and with its ticks" {
    play 'note("io", "call=read file=/a ticks=64"); spend(1, "wor", call); spend(1, "wor", call); spend(8, "wo", call)'
    [ "$(columns <stream)" = '- - - -' ]
    play 'note("io", "call=read file=/a ticks=2"); spend(1, "wor", call); spend(9, "wo", call)'
    [ "$(columns <stream)" = '- - - -' ]
}

@test "many files count together" {
    play 'for (i = 0; i < 8; i++) spend(i ? 1 : 2, "wor", call, "io", "call=open file=/t/" i ".png ticks=64")'
    says 'It was opening /t/0.png and 7 more.' 'file /t/0.png 0 0'
}

@test "a long path keeps its end, and a name cannot drive the terminal" {
    play 'spend(9, "wor", call, "io", "call=sync ticks=64 file=/" sprintf("%090d", 0) "/saves/a%1b[2J%0a.sav")'
    COLUMNS=80 ps-why stream | grep -xF '   It was syncing .../saves/a?[2J?.sav.'
}

@test "a file that is copied without blocking is named only if the time went to the kernel" {
    play 'for (i = 0; i < 8; i++) { note("kernel", "kernel_us=10000"); spend(1, "o", call, "io", "call=read file=/a inferred=1") }'
    says 'It was probably reading /a.' 'file /a 0 0'
    play 'spend(8, "", "Load;Parse", "io", "call=read file=/a inferred=1")'
    [ "$(columns <stream)" = '- - - -' ]
}

@test "page faults are told from other time in the kernel" {
    play 'spend(4, "", "Clear", "kernel", "kernel_us=10000 minor_faults=5000"); spend(4, "", "Clear")'
    says '50% of that time was in the kernel, with 100000 page faults in all.' 'faults - 100000 0'
    play 'spend(8, "", "Touch", "kernel", "kernel_us=10000 minor_faults=9 major_faults=100")'
    says '100% of that time was in the kernel, with 4000 major page faults in all.' 'faults - 360 4000'
    play 'spend(6, "", "Unmap", "kernel", "kernel_us=10000 minor_faults=1"); spend(2, "", "Unmap")'
    says '75% of that time was in the kernel.' 'kernel - 30 0'
    play 'for (i = 0; i < 8; i++) { note("kernel", "major_faults=3"); spend(1, "wr", "Touch", "io", "call=fault ticks=64") }'
    says 'It was waiting for the disk, in 120 major page faults.' 'faults - 0 120'
}

@test "the peer is named" {
    play 'spend(4, "wor", call, "io", "call=read file=pipe: peer=wineserver ticks=64")'
    says 'It was waiting for another process, wineserver.' 'peer wineserver 0 0'
}

@test "a rival that only makes page faults worse is not named" {
    play 'spend(5, "", "Clear", "kernel", "kernel_us=10000 minor_faults=100"); spend(4, "q", "Clear", "rival", "name=bystander")'
    says '100% of that time was in the kernel, with 2500 page faults in all.' 'faults - 2500 0'
    play 'for (i = 0; i < 8; i++) { note("rival", "name=bystander"); spend(1, "q", "Clear", "kernel", "kernel_us=5000 minor_faults=100") }'
    says '50% of that time was in the kernel, with 4000 page faults in all.' 'faults - 4000 0'
}

@test "the rival is the process that had the processor most often" {
    play 'spend(7, "q", "Draw", "rival", "name=updater"); spend(2, "q", "Draw", "rival", "name=bystander")'
    says 'Another process, updater, took the processor.' 'rival updater 0 0'
}

@test "a count that is no number is an error" {
    play 'spend(8, "", "Clear", "kernel", "minor_faults=many")'
    run -1 ps-why stream
    [[ $output == *'#kernel has minor_faults=many, which is not a number'* ]]
}
