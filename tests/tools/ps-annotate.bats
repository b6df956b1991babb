#!/usr/bin/env bats
# ps-annotate, against counts from awk, and addresses and lines from binutils.
# shellcheck disable=SC2154 # run sets stderr

load ../support/common

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    ps-decode "$EXAMPLE/lantern.samples" |
        ps-resolve --image "$EXAMPLE/lantern.exe" --exports "$EXAMPLE/exports" --recursion >resolved
}

setup() {
    common_setup
    resolved=$BATS_FILE_TMPDIR/resolved
}

# column N [OPTION]...: the addresses whose Nth column is not 0, with that column.
column() {
    ps-annotate --format tsv "${@:2}" | awk -F'\t' -v n="$1" '!/^#/ && $n { print $4, $n }' | sort
}

ips() {
    awk -F'\t' '!/^#/ && $5 !~ /o/ { n[$6]++ } END { for (ip in n) print ip, n[ip] }' "$@" | sort
}

# samples COUNT IP [WORDS]: raw lines.
samples() {
    for ((i = 0; i < $1; i++)); do
        printf '%d\t%d\t-\t1\tm\t0x%08x\t-\t%s\t-\t-\n' $((++tick)) $((tick * 1000)) "$2" "${3:--}"
    done
}

# address_of IMAGE PATTERN [N]: the address of the Nth instruction after the first that matches.
address_of() {
    i686-w64-mingw32-objdump -d --no-show-raw-insn "$1" >listing 2>/dev/null ||
        objdump -d --no-show-raw-insn "$1" >listing
    grep -E '^ *[0-9a-f]+:' listing >instructions
    grep -m 1 -A "${3:-0}" -E "$2" instructions | awk 'END { print "0x" $1 }' | tr -d :
}

# build_and_sample elf|pe|pdb: 5 samples in the inlined multiplication and 3 in the xor, all under the call.
build_and_sample() {
    need_command llvm-symbolizer
    mkdir -p src
    printf '%s\n' 'static inline __attribute__((always_inline)) int scale(int x) {' \
        '    return x * 12345;' '}' >src/scale.h
    printf '%s\n' '#include "scale.h"' 'volatile int sink;' '__attribute__((noinline)) void work(void) {' \
        '    sink = scale(sink);' $'\tsink ^= 0x777; // \e[2J' '}' 'int start(void) {' '    work();' \
        '    return sink;' '}' >src/game.c
    case $1 in
    elf) cc -g -O1 -nostdlib -static -fno-pie -e start src/game.c -o game ;;
    pe)
        need_command i686-w64-mingw32-gcc
        i686-w64-mingw32-gcc -g -O1 -nostdlib -e _start src/game.c -o game.exe && mv game.exe game
        ;;
    pdb)
        need_command clang
        need_command lld-link
        clang --target=i686-pc-windows-msvc -g -gcodeview -O1 -c src/game.c
        lld-link /debug /entry:start /subsystem:console /nodefaultlib game.o /out:game
        ;;
    esac
    local back
    back=$(address_of game call 1)
    {
        samples 5 "$(address_of game imul)" "${back#0x}"
        samples 3 "$(address_of game 'xor.*0x777')" "${back#0x}"
    } | ps-resolve --image game >stream
}

check_lines() {
    ps-annotate stream --source --format tsv |
        awk -F'\t' '!/^#/ && $1 + $3 { sub(".*/", "", $6); print $6 ":" $5, $1, $3 }' | sort >got
    printf '%s\n' 'game.c:4 0 5' 'game.c:5 3 0' 'game.c:8 0 8' 'scale.h:2 5 0' | diff - got
}

# Code with a stray opcode and a switch table in it, and a long cold stretch.
assemble() {
    cat >odd.s <<'END'
    .globl _start
_start: call _odd
    call _unsampled
    ret
_odd: jmp 1f
    .byte 0xe8
1:  movl $0x11223344, %ecx
    cmpl $1, %eax
    ja 3f
    jmp *2f(,%eax,4)
2:  .long 3f, 4f
3:  .fill 40, 1, 0x40
4:  decl %edx
    ret
_unsampled: ret
END
    i686-w64-mingw32-as odd.s -o odd.o
    i686-w64-mingw32-ld -e _start odd.o -o odd.exe
    printf '%s\n' '401000 b start' '40100b 46 odd' '401051 1 unsampled' >odd.list
    { samples 2 0x40100e 401005 && samples 1 0x40104f 401005; } | ps-resolve --image odd.exe --functions odd.list >stream
}

@test "each instruction has the samples that awk counts at its address" {
    ips "$resolved" >wanted
    [ "$(wc -l <wanted)" -gt 20 ]
    column 1 "$resolved" | diff wanted -
}

@test "each call has the samples that return after it, once a sample" {
    i686-w64-mingw32-objdump -d --no-show-raw-insn "$EXAMPLE/lantern.exe" >listing
    awk -F'\t' 'NR == FNR { gsub(/[ :]/, "", $1); before[$1] = last; last = $1; next }
        !/^#/ && $8 != "-" {
            for (i = split($8, word, ","); i; i--)
                if (seen[word[i]] != FNR) { seen[word[i]] = FNR; n[word[i]]++ }
        }
        END { for (w in n) print "0x00" before[w], n[w] }' listing "$resolved" | sort >wanted
    [ "$(wc -l <wanted)" -gt 20 ]
    column 3 "$resolved" | diff wanted -
}

@test "functions over the threshold come hottest first, and their lines add up when folded" {
    awk -F'\t' '!/^#/ { all++ } !/^#/ && $5 !~ /o/ { sub(".*;", "", $10); n[$10]++ }
        END { for (f in n) if (n[f] * 100 >= all) print n[f], n[f], f }' "$resolved" |
        LC_ALL=C sort -k1,1nr -k3 >wanted
    ps-annotate "$resolved" --threshold 1 >report
    awk '/^==/ { split(substr($0, 4), part, ": "); name[++f] = part[1]; total[f] = part[2] + 0 }
        f && $2 ~ /^[0-9]+\.[0-9][0-9]$/ { sum[f] += $1 }
        END { for (i = 1; i <= f; i++) print total[i], sum[i], name[i] }' report | diff wanted -
    [ -s wanted ]
    grep '^Left out: .* under 1%' report
    grep "^Samples  $(grep -vc '^#' "$resolved") in all" report
    grep '^Command  ps-annotate .* --threshold 1$' report
    grep '^Image .*lantern.exe' report
}

@test "a sample inside an instruction goes to that instruction" {
    assemble
    sed 's/0x0040100e/0x00401010/' stream >inside
    [ "$(column 1 inside)" = $'0x0040100e 2\n0x0040104f 1' ]
}

@test "data among the code does not derail it, in either syntax" {
    assemble
    ps-annotate stream >report
    grep '0x40100d  db 0xe8$' report
    grep -E ' 2 +66.67 +0x40100e  mov ecx, 0x11223344$' report
    grep '0x40101f  db 0x27, 0x10, 0x40, 0x00, 0x4f' report
    grep '0x401027  inc eax' <(ps-annotate stream --no-fold)
    ps-annotate stream --syntax att --no-fold >report
    grep '0x40100d  .byte 0xe8$' report
    grep '0x40100e  mov .0x11223344, %ecx$' report
    grep -F 'jmp *0x40101f(,%eax,4)' report
}

@test "AT&T syntax sizes floating-point operands as objdump does" {
    ps-annotate "$resolved" --syntax att --format tsv |
        awk -F'\t' '$8 ~ /^fi?(ld|stp|mul).*\(/ { split($8, word, " "); print substr($4, 5) ":", word[1] }' >got
    i686-w64-mingw32-objdump -d --no-show-raw-insn "$EXAMPLE/lantern.exe" | awk '{ print $1, $2 }' >all
    [ "$(wc -l <got)" -gt 20 ]
    run -1 grep -vxFf all got
}

@test "cold stretches fold unless asked not to" {
    assemble
    ps-annotate stream | grep '\.\.\. 36 instructions without samples'
    [ "$(ps-annotate stream --no-fold | grep -c 'inc eax')" -eq 40 ]
}

@test "targets are named: sampled, unsampled and imported" {
    assemble
    ps-annotate stream --threshold 0 --functions odd.list >report
    grep -E ' 3 +0x401000  call 0x40100b +; odd$' report
    grep -E 'call 0x401051 +; unsampled$' report
    grep -E 'jmp 0x40100e +; odd\+0x3$' report
    ps-annotate "$resolved" --threshold 0 | grep -iE '; kernel32.dll!Sleep$'
}

@test "--function and --exclude choose functions" {
    assemble
    [ "$(ps-annotate stream --function start | grep '^==')" = \
        '== start (0x401000): 0 samples (0.00%), and 3 (100.00%) in what it called' ]
    [ "$(ps-annotate stream --function 0x401020 | grep -o '^== [a-z]*')" = '== odd' ]
    [ "$(ps-annotate stream --threshold 0 --exclude odd | grep -o '^== [a-z]*')" = '== start' ]
    fails_with "'nobody' was not found" ps-annotate stream --function nobody
    fails_with 'is outside the program' ps-annotate "$resolved" --function '[ntdll.dll]'
}

@test "a function in several pieces is listed once" {
    assemble
    sed -E '/label=odd/ { h; s/end=[^ ]*/end=0x401013/p; g; s/start=[^ ]*/start=0x40104f/; }' stream >pieces
    ps-annotate pieces >report
    [[ $(grep -c '^== odd.*: 3 samples' report) == 1 && $(<report) != *'inc eax'* ]]
    grep -A 1 'goes on elsewhere' report | grep 'dec edx'
}

@test "an image that has moved or changed is never shown as the one sampled" {
    assemble
    mv odd.exe moved.exe
    fails_with 'with --image FILE' ps-annotate stream
    [[ $output == *'0x40100e  (no code)'* ]]
    ps-annotate stream --image moved.exe | grep 'mov ecx'
    cp "$EXAMPLE/lantern.exe" odd.exe
    fails_with 'is not the image that was sampled' ps-annotate stream
    fails_with 'is not the image that was sampled' ps-annotate stream --image odd.exe
}

@test "images that share addresses keep their own code" {
    assemble
    cat "$resolved" stream | ps-annotate --format tsv >rows
    grep -P '^2\t.*\t0x0040100e\t.*\todd .*\tmov ecx' rows
    # The same as a library of the other, with no # lines.
    { grep -v '^#' "$resolved" && sed -E '/^#/d; s/(start|odd) \(/odd.exe!&/g' stream; } |
        ps-annotate --format tsv --image "$EXAMPLE/lantern.exe" --image odd.exe >rows
    grep -P '^2\t.*\t0x0040100e\t.*\todd.exe!odd .*\tmov ecx' rows
}

@test "without # lines it counts the same, and says what it lacks" {
    grep -v '^#' "$resolved" >bare
    column 1 bare --image "$EXAMPLE/lantern.exe" 2>message | diff <(ips bare) -
    grep 'no #image note to check it against' message
    column 1 bare 2>message | diff <(ips bare) -
    grep 'give --image FILE' message
}

@test "stacks that were edited count under no call" {
    assemble
    sed 's/\tstart (/\textra;start (/' stream >edited
    [ -z "$(column 3 edited 2>message)" ]
    grep 'disagree on the number of callers in 3 samples' message
}

@test "--source counts lines in an ELF file" {
    build_and_sample elf
    check_lines
}

@test "--source counts lines in a PE file with DWARF" {
    build_and_sample pe
    check_lines
}

@test "--source counts lines through a PDB" {
    build_and_sample pdb
    check_lines
}

@test "--source totals files and functions, interleaves, and defuses the text" {
    build_and_sample pe
    ps-annotate stream --source >report
    grep -E '^ +5 +62.50 +/.*/src/scale.h$' report
    grep -E '^ +5 +62.50 +scale, inlined in _?work ' report
    grep -E '^ +3 +37.50 +5 +_?work ' report
    grep -E '^ +3 +37.50 +5 {10}sink \^= 0x777; // \?\[2J$' report
    COLUMNS=100 ps-annotate stream --source --assembly >report
    grep -A 1 'scale.h:2, inlined at game.c:4:  return x \* 12345;' report | grep -E '^ +5 .* imul '
}

@test "--source shows the modules that have lines, though another has lost its PDB" {
    build_and_sample pdb
    lld-link /debug /entry:start /subsystem:console /nodefaultlib game.o /out:lost.dll
    rm lost.pdb
    {
        cat stream
        echo "#image module=lost.dll sha256=$(sha256sum lost.dll | cut -c1-64) path=lost.dll"
        awk -F'\t' -v OFS='\t' '!/^#/ { gsub(/^|;/, "&lost.dll!", $10); print }' stream
    } >both
    run -0 --separate-stderr ps-annotate both --source --search-dir src
    [[ $stderr == *lost.dll* && $output == *'x * 12345'* ]]
    grep -E '^ +8 +50.00 .*\(no source line\)' <<<"$output"
}

@test "samples without a line are accounted for" {
    need_command llvm-symbolizer
    assemble
    run -0 --separate-stderr ps-annotate stream --source
    [[ $stderr == *'has no source lines'* ]]
    grep -A 1 -E '^ +3 +100.00 +\(no source line\)' <<<"$output" | grep -E ' 3 +100.00 +odd '
}

@test "sources are relocated and filtered, and a missing one keeps its totals" {
    build_and_sample pe
    mv src moved
    run -0 --separate-stderr ps-annotate stream --source
    [[ $stderr == *'scale.h: not found'* && $output == *'scale, inlined in'* && $output != *12345* ]]
    ps-annotate stream --source --base-dir "$PWD/src" --search-dir moved | grep 12345
    ps-annotate stream --source --search-dir moved --include-file '*.h' >included
    ps-annotate stream --source --search-dir moved --exclude-file game.c >excluded
    [[ $(<included) == *12345* && $(<included) != *0x777* && $(<included) == *'(1 file left out'* ]]
    diff <(sed '/^Command/,$d' included) <(sed '/^Command/,$d' excluded)
}

@test "--output-dir writes whole copies, inside the folder and over no source" {
    build_and_sample pe
    cp -r src kept
    ps-annotate stream --source --base-dir "$PWD" --output-dir out/new
    [ "$(find out -type f | sort | xargs)" = 'out/new/src/game.c.annotated out/new/src/scale.h.annotated' ]
    grep -E '^ +5 +62.50 +2 +return x' out/new/src/scale.h.annotated
    grep -E ' 10  }$' out/new/src/game.c.annotated
    ln -sf "$PWD/src/game.c" out/new/src/game.c.annotated
    fails_with 'is a link' ps-annotate stream --source --base-dir "$PWD" --output-dir out/new
    ln -s ../src out/src
    fails_with 'is a link' ps-annotate stream --source --base-dir "$PWD" --output-dir out
    diff -r kept src
    run -2 ps-annotate stream --output-dir out
}

@test "--top shows only the hottest functions" {
    awk -F'\t' '!/^#/ && $5 !~ /o/ { n = split($10, f, ";"); print f[n] }' "$resolved" |
        sort | uniq -c | sort -rn | sed -n '1,2s/^ *[0-9]* //p' >hottest
    ps-annotate --top 2 "$resolved" >listing
    sed -n 's/^== \(.*\): [0-9]* samples.*/\1/p' listing | diff - hottest
    grep 'functions past --top' listing
}
