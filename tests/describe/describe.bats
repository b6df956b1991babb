#!/usr/bin/env bats
# ps-functions --describe: each kind of evidence, as each compiler lays it out.

load ../support/common

# describes KIND: in that build of game.cc, these functions have these descriptions.
describes() {
    "$BATS_TEST_DIRNAME/build" "$1" game
    awk '{ print $1, 0 }' game.names >starts
    ps-functions starts --image game --describe >listed
    awk 'NR == FNR { name[$1] = $2; next } $1 in name { start = $1; $1 = $2 = $3 = ""; print name[start] $0 }' \
        game.names listed | tr -s ' ' | sed 's/ $//' >got
    cat got
    cat >expected <<'END'
Entity::think (method 0 of Entity)
Entity::draw (method 1 of Entity)
Entity::save (method 2 of Entity)
Audible::play (method 0 of Audible)
world::Tile::draw (method 1 of world::Tile)
world::Tile::erode (method 3 of world::Tile)
Lava::save (method 2 of Lava)
do_jump (registered as "+jump")
do_duck (registered as "duck")
do_quit (registered as "quit")
do_load (registered as "load")
do_pack (registered as "compress")
do_send (registered as "send")
do_noclip (registered as "noclip_player")
do_teleport (registered as "teleport_player")
do_give (registered as "give_everything")
do_spawn (registered as "spawn")
do_north (registered as "north")
do_south (registered as "south")
do_west (registered as "west")
do_nothing
draw_column (names itself R_DrawColumn)
check_path (names itself find_path)
check_mesh (in mesh.cpp)
load_level (says "Loading level %s")
two_inlined (says "S_StartSound: bad id")
only_common
END
    diff <(sort expected) <(grep -Fxf expected got | sort -u)
}

@test "GCC's code is described, whether it is position-independent or not" {
    need_command g++
    describes gcc-pie
    describes gcc-fixed
    describes gcc32-pie
}

@test "pointers that only relocations hold are followed" {
    need_command ld.lld
    describes lld-library
}

@test "MinGW's code is described" {
    need_command i686-w64-mingw32-g++
    describes mingw32
    describes mingw64
}

@test "MSVC's type information is read, in both sizes" {
    need_command lld-link
    describes msvc32
    describes msvc64
}

@test "notable imports describe a function that has nothing else" {
    cat >main.c <<'END'
#include <stdlib.h>
#include <unistd.h>
__attribute__((noinline)) void flush(int file) { void *volatile p = malloc(1); free(p); fsync(file); close(file); }
int main(int count, char **words) { flush(count); return !words; }
END
    cc -O1 -s main.c -o main
    ps-functions --image main --describe >described
    grep -q ' (calls fsync, close)$' described
    ps-functions --image main >plain
    sed -E 's/(FUN_[0-9a-f]+) \(.*/\1/' described | diff plain -
}

@test "--describe needs an image" {
    run -2 ps-functions --describe /dev/null
    [[ $output == *'--describe needs --image'* ]]
}

@test "a table's pointers are followed through the jumps of an incremental link" {
    need_command lld-link
    {
        echo '.text; .fill 5, 1, 0xcc'
        for i in {1..8}; do echo "thunk$i: .byte 0xe9; .long body$i - . - 4"; done
        for i in {1..8}; do echo ".p2align 7, 0xcc; body$i: movl \$$i, %eax; ret"; done
        echo ".globl _start; _start: pushl \$table; ret; .data; table:"
        for i in {1..8}; do echo ".long name$i, thunk$i"; done
        for i in {1..8}; do echo "name$i: .asciz \"command$i\""; done
    } >game.s
    clang --target=i686-pc-windows-msvc -c game.s
    lld-link /entry:start /subsystem:console /safeseh:no game.o /out:game.exe
    echo '401180 6' | ps-functions - --image game.exe --describe >listed
    grep -Fx '401180 6 FUN_00401180 (registered as "command3")' listed
}
