#!/usr/bin/env bats
# Every image format gives true stacks, with and without its symbols.

load ../support/common
load ../support/images

# check COMPILER FLAG...: a stale return into `other` lies among the true ones.
check() {
    build "$1" p.exe "${@:2}" <<'C'
#include <stdio.h>
volatile int n;
int leaf(void) { return n * 3; }
int spare(void) { return n * 5; }
int other(void) { return spare() + 1; }
int middle(void) { return leaf() + 2; }
int talker(void) { return puts("a") + 3; }
int (*volatile hook)(void) = middle;
int main(void) { return other() + talker() + hook() + 4; }
C
    local main middle leaf talker
    main=$(start_of p.exe main) middle=$(start_of p.exe middle) leaf=$(start_of p.exe leaf)
    talker=$(start_of p.exe talker)
    sample "$leaf" "$(return_in p.exe other)" "$(return_in p.exe middle)" "$(return_in p.exe main)" >raw
    sample 7f000000 "$(return_in p.exe other)" "$(return_in p.exe talker)" >>raw
    [ "$(stack --image p.exe <raw)" = "main (0x$main);middle (0x$middle);leaf (0x$leaf)
talker (0x$talker);[outside game code]" ]
    printf 'FUN_%08x;FUN_%08x;FUN_%08x\nFUN_%08x;[outside game code]\n' "0x$main" "0x$middle" "0x$leaf" \
        "0x$talker" >bare
    strip p.exe
    stack --image p.exe <raw | diff bare -
}

@test "ELF64: fixed, PIE, without a PLT, and with CET's" {
    check gcc -no-pie -fno-pie
    check gcc -pie -fpie
    check gcc -fno-plt
    check gcc -fcf-protection -Wl,-z,ibtplt
    check gcc -fno-asynchronous-unwind-tables -Wl,-z,pack-relative-relocs
}

@test "ELF32: fixed, and PIE" {
    gcc -m32 -x c -o probe - <<<'int main(void) {}' || skip "gcc cannot link 32-bit programs"
    check gcc -m32 -no-pie -fno-pie
    check gcc -m32 -pie -fpie
    check gcc -m32 -fno-plt
}

@test "ELF without section headers" {
    check gcc -pie -fpie
    pack 8:0 | dd of=p.exe bs=1 seek=40 conv=notrunc status=none
    pack 4:0 | dd of=p.exe bs=1 seek=60 conv=notrunc status=none
    stack --image p.exe <raw | diff bare -
}

@test "an i386 relocation takes its addend from the place" {
    need_command as
    as --32 -o p.o <<'END'
        .globl known
known:  .fill 7, 1, 0xc3
        xor %eax, %eax
        ret
        .data
        .long known + 7
END
    ld -m elf_i386 -shared -s -Ttext=0x1000 -o p.so p.o
    ps-functions --image p.so | grep '^1007 3 '
}

@test "a table of relocations may run through several sections" {
    need_command as
    as --32 -o p.o <<'END'
        .globl known
known:  .fill 7, 1, 0xc3
        xor %eax, %eax
        ret
        xor %eax, %eax
        inc %eax
        ret
        .data
        .long known + 7
        .section .data.rel.ro, "aw"
        .long known + 10
END
    ld -m elf_i386 -shared -s -Ttext=0x1000 -z nocombreloc -o p.so p.o
    [ "$(readelf -S p.so | grep -c ' REL ')" = 2 ]
    ps-functions --image p.so >found
    grep '^1007 3 ' found
    grep '^100a 4 ' found
}

@test "PE32" {
    check i686-w64-mingw32-gcc
}

@test "PE32+" {
    check x86_64-w64-mingw32-gcc
}

@test ".eh_frame gives extents in GCC 2's form and in version 4" {
    need_command i686-w64-mingw32-as
    i686-w64-mingw32-as -o p.o <<'END'
        .globl entry
entry:  .fill 19, 1, 0xc3
old:    .fill 10, 1, 0xc3
new:    .fill 20, 1, 0xc3
        .section .eh_frame, "dr"
1:      .long 2f - . - 4, 0
        .byte 1, 'e, 'h, 0, 0, 0, 0, 0, 1, 0x7c, 8, 0
2:      .long 12, . - 1b, old, 7
3:      .long 4f - . - 4, 0
        .byte 4, 'z, 'R, 0, 4, 0, 1, 0x7c, 8, 1, 0x1b, 0
4:      .long 16, . - 3b, new - ., 9, 0
        .long 0
END
    i686-w64-mingw32-ld -s -e entry -o p.exe p.o
    ps-functions --image p.exe >found
    grep '^401013 7 ' found
    grep '^40101d 9 ' found
}

@test ".eh_frame gives extents with an extended length, and in signed LEB128" {
    need_command i686-w64-mingw32-as
    i686-w64-mingw32-as -o p.o <<'END'
        .globl entry
entry:  .fill 19, 1, 0xc3
long:   .fill 30, 1, 0xc3
        .section .eh_frame, "dr"
1:      .long 2f - . - 4, 0
        .byte 1, 'z, 'R, 0, 1, 0x7c, 8, 1, 0x19, 0, 0, 0
2:      .long 8, . - 1b
        .sleb128 -0xfff, 9, 0           # from 0x40201c
3:      .long -1, 4f - . - 8, 0, 0
        .byte 1, 0, 1, 0x7c, 8, 0, 0, 0
4:      .long -1, 12, 0, . - 3b, long, 7
        .long 0
END
    i686-w64-mingw32-ld -s -e entry -o p.exe p.o
    ps-functions --image p.exe >found
    grep '^401013 7 ' found
    grep '^40101d 9 ' found
}

@test "a PE section starts at the sector that its offset lies in, as it does when loaded" {
    check i686-w64-mingw32-gcc
    header=$(grep -aboF -m 1 .text p.exe)
    printf '\x40' | dd of=p.exe bs=1 seek=$((${header%%:*} + 20)) conv=notrunc status=none
    stack --image p.exe <raw | diff bare -
}

@test "what is no whole image is refused" {
    head -c 40 "$BUILD/bin/ps-fold" >elf
    head -c 2000 "$EXAMPLE/lantern.exe" >pe
    echo words >text
    fails_with 'cut short' ps-resolve --image elf /dev/null
    fails_with 'cut short' ps-resolve --image pe /dev/null
    fails_with 'neither a PE nor an ELF' ps-resolve --image text /dev/null
}
