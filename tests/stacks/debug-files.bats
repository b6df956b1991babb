#!/usr/bin/env bats
# Names from PDBs and from separate ELF debug files.

# shellcheck disable=SC2154 # run sets stderr
load ../support/common
load ../support/images

# link_pdb [ARCHITECTURE [CONSTANT]]: game.exe and Game.pdb. The linker's map gives the expected addresses.
link_pdb() {
    need_command clang
    need_command lld-link
    need_command llvm-pdbutil
    cat >game.cc <<C
volatile int n;
static int hidden(int k) { return n * k * ${2:-7}; }
template <class T> struct Box { T get(T k) { return hidden(k) + 1; } };
extern "C" int __stdcall bare(int);
extern "C" int start() { return Box<int>().get(n) + bare(n); }
C
    echo 'int __stdcall bare(int k) { return k * k; }' >bare.c
    clang -w --target="${1:-i686}-pc-windows-msvc" -c -O0 -g -gcodeview game.cc
    clang -w --target="${1:-i686}-pc-windows-msvc" -c bare.c
    lld-link /debug /entry:start /subsystem:console /nodefaultlib bare.o game.o /out:game.exe /pdb:Game.pdb \
        '/pdbaltpath:D:\build\Game.pdb' /map:game.map
}

mapped() {
    awk -v name="$1" 'index($2, name) { sub(/^0*/, "", $3); print $3; exit }' game.map
}

# name_at ADDRESS OPTION...
name_at() {
    ps-functions "${@:2}" | sed -n "s/^$1 [0-9a-f]* //p"
}

store_id() {
    llvm-pdbutil dump --summary Game.pdb | sed -n 's/.*GUID: {\(.*\)}/\11/p' | tr -d -
}

@test "a PDB beside the module names private, C++ and undescribed functions" {
    for architecture in i686 x86_64; do
        link_pdb "$architecture"
        ps-functions --image game.exe >got
        [ "$(cut -d ' ' -f 1,3- got)" = "$(mapped bare) bare
$(mapped start) start
$(mapped hidden) hidden
$(mapped get) Box<int>::get(int)" ]
    done
    sample "$(mapped hidden)" - >raw
    [ "$(stack --image game.exe <raw)" = "hidden (0x$(mapped hidden))" ]
}

@test "a PDB is found in any letter case, after a rename, and in a symbol store" {
    link_pdb
    local id place
    id=$(store_id)
    mv Game.pdb kept
    cp game.exe ./-mod.exe
    for place in GAME.PDB -mod.pdb store/Game.pdb "store/game.pdb/${id,,}/game.pdb" "store/Ga/Game.pdb/$id/Game.pdb"; do
        mkdir -p store "./$(dirname "./$place")"
        cp kept "./$place"
        [ "$(name_at "$(mapped hidden)" --image ./-mod.exe --symbols store)" = hidden ]
        rm "./$place"
    done
    [ "$(name_at "$(mapped hidden)" --image game.exe --symbols store)" = "FUN_00$(mapped hidden)" ]

    mv kept "store/Ga/Game.pdb/$id/Game.pdb"
    sample "$(mapped hidden)" - >raw
    [[ $(PS_SYMBOLS=store stack --image game.exe <raw) == 'hidden '* ]]
    [[ $(stack --image game.exe --images store <raw) == 'hidden '* ]]
    sample "$(mapped get)" - | ps-resolve --image game.exe >stream
    ps-annotate --symbols store --no-fold stream | grep 'call.*hidden'
    fails_with 'nowhere: is not a directory' ps-functions --image game.exe --symbols nowhere
}

@test "a PDB of another build, a damaged one, or a missing tool is a warning" {
    link_pdb i686 9
    mv Game.pdb other
    link_pdb
    mkdir store
    mv Game.pdb store
    refused() {
        run -0 --separate-stderr "${@:2}" --image game.exe
        [[ $stderr == *"Game.pdb: $1"* && $output == *FUN_* && $output != *hidden* ]]
    }
    cp other Game.pdb
    refused 'is of another build' ps-functions
    run -0 --separate-stderr ps-functions --image game.exe --symbols store
    [[ -z $stderr && $output == *hidden* ]]
    head -c 9000 store/Game.pdb >Game.pdb
    refused 'llvm-pdbutil cannot read it' ps-functions
    cp store/Game.pdb .
    refused 'reading it needs llvm-pdbutil' env PATH=/nowhere "$(command -v ps-functions)"
    # The same GUID, and the next age.
    perl -0777 -pi -e 's/(RSDS.{16})\x01/$1\x02/s' game.exe
    refused 'is of another build' ps-functions
}

@test "a PDB in which an installer shortened a path is still read" {
    link_pdb
    perl -0777 -pi -e 's{(bare\.o\0)(/[^\0]*bare\.o)}{$1 . "x" . "\0" x (length($2) - 1)}e or die' Game.pdb
    [ "$(name_at "$(mapped hidden)" --image game.exe)" = hidden ]
}

@test "a list outranks the PDB, except with a name that a disassembler made up" {
    link_pdb
    printf '%s 0 %s\n' "$(mapped hidden)" Mine "$(mapped start)" "FUN_00$(mapped start)" >list
    [ "$(ps-functions list --image game.exe | cut -d ' ' -f 3 | xargs)" = 'bare start Mine Box<int>::get(int)' ]
}

# split_elf FLAG...: the stripped `game`, with a debuglink to game.debug.
split_elf() {
    build gcc whole "$@" <<'C'
volatile int n;
static int hidden(void) { return n * 7; }
int main(void) { return hidden() + 1; }
C
    objcopy --only-keep-debug whole game.debug
    objcopy --strip-all --add-gnu-debuglink=game.debug whole game
}

@test "an ELF debug file is found by its debuglink or its build id" {
    split_elf -Wl,--build-id=0xabcdef01
    mv game.debug kept
    mkdir -p .debug store/.build-id/ab "store/$PWD"
    [[ $(name_at "$(start_of whole hidden)" --image game --symbols store) == FUN_* ]]
    for place in game.debug .debug/game.debug store/.build-id/ab/cdef01.debug "store/$PWD/game.debug"; do
        cp kept "$place"
        [ "$(name_at "$(start_of whole hidden)" --image game --symbols store)" = hidden ]
        rm "$place"
    done
}

@test "an ELF debug file of another build is refused, by its build id or its checksum" {
    split_elf -Wl,--build-id=0x11111111
    mv game first
    split_elf -Wl,--build-id=0x22222222
    run -0 --separate-stderr ps-functions --image first
    [[ $stderr == *'its build id is 22222222'* && $output != *hidden* ]]
    split_elf -Wl,--build-id=none
    [ "$(name_at "$(start_of whole hidden)" --image game)" = hidden ]
    echo >>game.debug
    run -0 --separate-stderr ps-functions --image game
    [[ $stderr == *'its checksum'* && $output != *hidden* ]]
}

@test "templates with an enable_if are demangled" {
    echo '1 0 _ZSt4swapIiENSt9enable_ifIXsrSt6__and_IJSt21is_move_constructibleIT_EEE5valueEvE4typeERS3_S8_' >list
    [[ $(ps-functions list) == *'std::swap<int>(int&, int&)' ]]
}
