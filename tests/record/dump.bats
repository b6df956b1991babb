#!/usr/bin/env bats
# --dump and the identity of modules, on a program that decrypts its own code.
# Seconds: 35

load ../support/common
load ../support/wine

setup_file() {
    wine_start
    wine_build_recorders
}

teardown_file() {
    wine_end
}

teardown() {
    [[ -z ${target-} ]] || kill "$target"
}

# build TOOL_PREFIX FILE FLAG...: builds game/FILE stripped, beside its twin with symbols.
build() {
    mkdir -p game
    tools=$1
    "$1gcc" -O2 -fomit-frame-pointer -fno-toplevel-reorder -fno-reorder-functions -fcf-protection=none \
        -fno-ipa-icf -fno-asynchronous-unwind-tables "${@:3}" -o "twin-$2" "$ROOT/tests/record/targets/sealed.c"
    "$1strip" -o "game/$2" "twin-$2"
}

address_of() {
    "${tools}nm" "twin-$1" | awk -v name="$2" '$3 == name || $3 == "_" name { print "0x" $1 }'
}

# seal FILE: encrypts game/FILE.
seal() {
    local start offset shift
    read -r start offset < <("${tools}objdump" -h "game/$1" | awk '$2 == ".text" { print $4, $6 }')
    shift=$((0x$start - 0x$offset))
    "$ROOT/tests/support/tamper" seal "game/$1" $(($(address_of "$1" sealed_start) - shift)) \
        $(($(address_of "$1" sealed_end) - shift))
}

# has_whole_stacks FILE: 99% of the samples in `leaf` are in play;outer;inner;leaf. A PE dump keeps the base that it
# was loaded at, so functions are told by their last three digits.
has_whole_stacks() {
    local name pattern='' label all whole
    for name in play outer inner leaf; do
        label=$(printf '(FUN_[0-9a-f]*%03x|%s [^;]*)' $(($(address_of "$1" $name) & 0xfff)) $name)
        pattern+=";([^;]*!)?$label"
    done
    all=$(grep -E "^[0-9].*$label\$" resolved | cut -f 5 | grep -cv d)
    whole=$(grep -E "$pattern\$" resolved | cut -f 5 | grep -cv b)
    echo "$whole whole stacks of $all"
    ((all > 0 && whole * 100 >= all * 99))
}

# The hint to use -a depends on where the samples fell.
no_warnings() {
    run -1 grep -v -e '-a resolves them too' warnings
}

# resolves_from_dump FILE COMMAND...: the command records game/FILE, which exits by itself.
resolves_from_dump() {
    local option
    "${@:2}" 2>said
    grep '1 of them unpacked' said
    ps-resolve raw 2>warnings >resolved
    grep "game/$1: is not the code that ran.*--dump" warnings
    ps-resolve --images dump raw 2>warnings >resolved
    has_whole_stacks "$1"
    no_warnings
    # On another machine no path leads anywhere.
    sed -i 's| path=| path=/gone|' raw
    for option in --recursion -a; do
        ps-resolve --images dump "$option" raw 2>warnings >resolved
        has_whole_stacks "$1"
        no_warnings
    done
    ps-resolve --image "dump/$1" raw >resolved
    has_whole_stacks "$1"
}

record() {
    timeout 60 ps-record --hz 499 -o raw "$@"
}

# check_windows ARCHITECTURE RECORDER...
check_windows() {
    need_wine
    build "$1-w64-mingw32-" sealed.exe
    seal sealed.exe
    resolves_from_dump sealed.exe "${@:2}" game/sealed.exe 1
    "${tools}objdump" -p dump/sealed.exe >headers
    awk '/DLL Name:/ { dll = tolower($3) } NF == 3 { print dll, $3 }' headers >imports
    grep -x 'kernel32.dll GetTempPathA' imports
    grep -x 'kernel32.dll HeapReAlloc' imports
    grep -x 'msvcrt.dll clock' imports
}

# Release 0.1.0 dumped two small programs that decrypt themselves. The streams keep only their own modules.
@test "dumps in the first release's format open whole" {
    local saved=$ROOT/tests/data/v1-dump
    ps-resolve --images "$saved/images" "$saved/tiny.stream" 2>warnings | ps-fold --merge-threads >folded
    ps-resolve --images "$saved/images" "$saved/tiny.exe.stream" 2>>warnings | ps-fold --merge-threads >>folded
    [ ! -s warnings ]
    # The addresses are those that the linker gave to start, play, outer, inner and leaf.
    diff folded - <<END
FUN_004001fa;FUN_004001d8;FUN_004001cf;FUN_004001c6;FUN_0040010d 21
FUN_0040110c;FUN_004010e4;FUN_004010ce;FUN_004010b8;FUN_00401001 20
END
}

@test "a native program that decrypts itself resolves from its dump alone" {
    build '' sealed
    seal sealed
    resolves_from_dump sealed record --dump dump -- game/sealed 0.5
    objdump -d --start-address="$(address_of sealed leaf)" dump/sealed | grep 'imul.*0x41c64e6d'
    ps-functions --image dump/vdso | grep clock_gettime
}

@test "so does a 32-bit one" {
    build '' sealed -m32
    seal sealed
    resolves_from_dump sealed record --dump dump -- game/sealed 0.5
}

@test "so does a 32-bit Windows program, with the imports that it found by itself" {
    check_windows i686 record --dump dump -- wine
}

@test "so does a 64-bit Windows program" {
    check_windows x86_64 record --dump dump -- wine
}

@test "ps-record.exe dumps too" {
    check_windows i686 wine "$BUILD/bin/ps-record.exe" --hz 499 -o raw --dump dump --
}

@test "so does ps-record64.exe" {
    check_windows x86_64 wine "$BUILD/bin/ps-record64.exe" --hz 499 -o raw --dump dump --
}

@test "a dump of a DLL is preferred to its encrypted file, named or not" {
    need_wine
    build i686-w64-mingw32- host.exe -DHOST
    # It asks for the host's base, and so is relocated.
    build i686-w64-mingw32- mod.dll -DLIBRARY -shared -Wl,--image-base,0x400000
    seal mod.dll
    record --dump dump -- wine game/host.exe 0.7 game/mod.dll
    ps-resolve -a raw 2>warnings >resolved
    grep 'game/mod.dll: is not the code that ran' warnings
    for option in -a --image=mod.dll --image=game/mod.dll; do
        ps-resolve --images dump "$option" raw 2>warnings >resolved
        has_whole_stacks mod.dll
        no_warnings
    done
}

@test "a 64-bit DLL's 32-bit addresses go back to its preferred base too" {
    need_wine
    printf '%s\n' .data '.long play' '.quad play' >narrow.s
    build x86_64-w64-mingw32- host.exe -DHOST -Wl,--image-base,0x400000,--disable-dynamicbase
    build x86_64-w64-mingw32- mod.dll -DLIBRARY -shared -Wl,--image-base,0x400000 narrow.s
    record --dump dump -- wine game/host.exe 1.5 game/mod.dll
    grep '^#module .* name=mod.dll ' raw | grep -v 'base=0x400000 '
    local play
    play=$(address_of mod.dll play)
    pack "4:$play" "8:$play" >wanted
    "${tools}objcopy" -O binary -j .data dump/mod.dll data
    [[ $(od -An -v -tx1 data | tr -d '\n') == *"$(od -An -v -tx1 wanted)"* ]]
}

@test "a dump replaces no file but an earlier dump of the same build" {
    build '' sealed
    cp game/sealed before
    record --dump game -- game/sealed 0.1
    record --dump game -- game/sealed 0.1
    cmp before game/sealed
    [ "$(find game -name sealed | sort | xargs)" = 'game/2/sealed game/sealed' ]
    fails_with 'before/dump: Not a directory' ps-record --dump before/dump -- touch ran
    [ ! -e ran ]
}

# reads_raw_dump FILE COMMAND...: copies the program's memory once it has decrypted itself.
reads_raw_dump() {
    local base size
    "${@:2}" "game/$1" 60 >said 2>&1 3>&- &
    target=$!
    timeout 60 bash -o pipefail -c 'until grep -q playing said; do sleep 0.05; done'
    record -p "$target" --duration 0.5
    read -r base size < <(sed -n "s/^#module base=\([^ ]*\) size=\([^ ]*\) name=$1 .*/\1 \2/p" raw)
    mkdir dump
    "$ROOT/tests/support/tamper" copy "$target" "$base" "$size" "dump/$1"
    for option in "--image=dump/$1" --images=dump; do
        ps-resolve "$option" raw 2>warnings >resolved
        has_whole_stacks "$1"
        no_warnings
    done
    ps-functions --image "dump/$1" >functions
}

@test "another tool's raw dump of an ELF program is read at its addresses" {
    build '' sealed -rdynamic
    seal sealed
    reads_raw_dump sealed env
    grep ' play$' functions
}

@test "so is one of a PE program" {
    need_wine
    build i686-w64-mingw32- sealed.exe -Wl,--export-all-symbols
    seal sealed.exe
    reads_raw_dump sealed.exe wine
    grep ' play$' functions
}

@test "without the recorder's evidence, encrypted code is noticed by its bytes" {
    build '' sealed
    record -- game/sealed 0.3
    sed -i 's/ sha256=[^ ]*//; /^#build /d' raw
    # Some processors report only a few places in a hot loop, so add a sample at each of its instructions.
    base=$(sed -n 's/^#module base=\([^ ]*\) .*name=sealed .*/\1/p' raw)
    for place in $(objdump --disassemble=leaf twin-sealed | awk -F : '/^ +[0-9a-f]+:/ { print $1 }'); do
        printf '0\t0\t-\t1\t-\t0x%016x\tsealed+0x%s\t-\t-\t-\n' $((base + 0x$place)) "$place"
    done >places
    awk '/^[0-9]/ && !added++ { while (getline line < "places") print line } 1' raw >spread
    mv spread raw
    ps-resolve raw 2>warnings >resolved
    run -1 grep -e --dump warnings
    "$ROOT/tests/support/tamper" seal game/sealed 0x1000 0x1800
    ps-resolve raw 2>warnings >resolved
    grep 'game/sealed: is not the code that ran.*--dump' warnings
}

# refuses_rebuilt TOOL_PREFIX HOST LIBRARY 'FLAGS' COMMAND...: only one constant differs, and the linker leaves no mark.
refuses_rebuilt() {
    local option flags
    read -ra flags <<<"-DLIBRARY -shared $4"
    build "$1" "$2" -DHOST
    build "$1" "$3" "${flags[@]}"
    "${@:5}" "game/$2" 0.5 "game/$3"
    ps-resolve -a raw 2>warnings >resolved
    has_whole_stacks "$3"
    no_warnings
    mkdir old
    cp "game/$3" old
    build "$1" "$3" "${flags[@]}" -DSTEP=54321
    for option in -a "--image=$3" "--image=game/$3"; do
        ps-resolve "$option" raw 2>warnings >resolved
        [ "$(grep -c "$3" warnings)" = 1 ]
        grep "game/$3: is another build.*--force" warnings
        run -1 grep "^#function module=$3" resolved
        ps-resolve "$option" --force raw 2>warnings >resolved
        grep "game/$3: is another build.*going on" warnings
        has_whole_stacks "$3"
    done
    ps-resolve -a --images old raw 2>warnings >resolved
    has_whole_stacks "$3"
    no_warnings
}

@test "a rebuilt library is named and left unresolved, unless --force" {
    refuses_rebuilt '' host mod.so '-fPIC -Wl,--build-id=none' record --
    grep -A 1 "^#build .* build_id=$(readelf -n game/host | awk '/Build ID/ { print $3 }') " raw | grep ' name=host '
}

@test "a library is identified and dumped when its program headers lie at the end of its file" {
    build '' host -DHOST
    build '' mod.so -DLIBRARY -shared -fPIC
    size=$((($(stat -c %s game/mod.so) + 7) / 8 * 8))
    dd if=game/mod.so of=game/mod.so bs=8 skip=8 seek=$((size / 8)) count=256 conv=notrunc status=none
    pack "8:$size" | dd of=game/mod.so bs=1 seek=32 conv=notrunc status=none
    record --dump dump -- game/host 0.2 game/mod.so
    grep "^#build .* build_id=$(readelf -n game/mod.so | awk '/Build ID/ { print $3 }') " raw
    [ -s dump/mod.so ]
}

@test "a library that is rebuilt and loaded again during the recording is dumped as two builds" {
    build '' first.so -DLIBRARY -shared -fPIC
    build '' second.so -DLIBRARY -shared -fPIC -DSTEP=54321
    record --dump dump -- python3 -c 'if True:
        import _ctypes, ctypes, os
        for build in "game/first.so", "game/second.so":
            os.replace(build, "mod.so")
            library = ctypes.CDLL("./mod.so")
            library.play(ctypes.c_double(0.5))
            _ctypes.dlclose(library._handle)'
    ps-resolve -a raw 2>warnings >resolved
    grep 'mod.so: is another build' warnings
    grep -q '\[mod.so]$' resolved
    grep -q 'mod.so!FUN_[0-9a-f]*$' resolved
    ps-resolve -a --images dump raw >resolved
    run -1 grep '\[mod.so]$' resolved
    has_whole_stacks second.so
}

@test "a rebuilt DLL is named and left unresolved, unless --force" {
    need_wine
    SOURCE_DATE_EPOCH=1 refuses_rebuilt i686-w64-mingw32- host.exe mod.dll '' record -- wine
}

@test "ps-record.exe records a DLL's identity as its linker wrote it" {
    need_wine
    refuses_rebuilt x86_64-w64-mingw32- host.exe mod.dll -Wl,--build-id \
        wine "$BUILD/bin/ps-record64.exe" --hz 499 -o raw --
    "${tools}objdump" -p old/mod.dll >headers
    checksum=$(awk '/^CheckSum/ { print $2 }' headers)
    codeview=$(awk '/format RSDS/ { print toupper($4) $6 }' headers)
    grep -A 1 "^#build .* checksum=$(printf %#x "0x$checksum") codeview=$codeview " raw | grep ' name=mod.dll '
}

@test "a stripped DLL's twin with symbols is the same build" {
    need_wine
    build i686-w64-mingw32- host.exe -DHOST
    build i686-w64-mingw32- mod.dll -DLIBRARY -shared -g
    record -- wine game/host.exe 0.3 game/mod.dll
    cp twin-mod.dll mod.dll
    ps-resolve --image mod.dll raw 2>warnings >resolved
    no_warnings
    grep -q 'inner (0x[0-9a-f]*);mod.dll!leaf ' resolved
}
