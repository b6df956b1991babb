#!/usr/bin/env bats
# Programs of several modules, and the names of leaves outside them.

# shellcheck disable=SC2154 # run sets stderr
load ../support/common
load ../support/images

setup() {
    common_setup
    build i686-w64-mingw32-gcc engine.dll -shared -Wl,--image-base=0x10000000 <<'C'
volatile int n;
int hidden(void) { return n * 7; }
__declspec(dllexport) int run(int (*back)(void)) { return back() + 1; }
__declspec(dllexport) int NtDelayExecution(void) { return hidden() + 1; }
C
    build i686-w64-mingw32-gcc game.exe engine.dll <<'C'
__declspec(dllimport) int run(int (*)(void));
volatile int n;
int back(void) { return n * 3; }
int main(void) { return run(back) + 1; }
C
}

size_of() {
    objdump -p "$1" | awk '$1 == "SizeOfImage" { print "0x" $2 }'
}

@test "calls lead into a DLL that was loaded late and elsewhere, and back" {
    {
        echo '#capture base=0x400000'
        sample "$(start_of game.exe main)" -
        echo "#module base=0x20000000 size=$(size_of engine.dll) name=ENGINE.DLL"
        sample "$(start_of game.exe back)" "$(return_in engine.dll run | sed s/^1/2/)" "$(return_in game.exe main)"
    } >raw
    [ "$(stack --image game.exe --image engine.dll <raw | tail -n 1)" = "main (0x$(start_of game.exe main));\
ENGINE.DLL!run (0x$(start_of engine.dll run));back (0x$(start_of game.exe back))" ]
}

@test "with no image named, the exe is read from its module's path" {
    {
        echo '#capture base=0x400000'
        echo "#module base=0x400000 size=0x10000 name=game.exe path=game.exe"
        sample "$(start_of game.exe back)" -
    } >raw
    [ "$(stack <raw)" = "back (0x$(start_of game.exe back))" ]
}

@test "an outside leaf is named only within an export of a file of the right size" {
    local ip
    strip -o stripped engine.dll
    {
        echo "#module base=0x10000000 size=$(size_of stripped) name=Engine.dll"
        for ip in NtDelayExecution run hidden; do
            ip=$((0x$(start_of engine.dll $ip) + 2))
            printf '1\t0\t-\t1\t-\t0x%x\tEngine.dll+0x%x\t-\t-\t-\n' $ip $((ip - 0x10000000))
        done
    } >raw
    mv stripped engine.dll
    printf '%s\t%s\n' wo '[Engine.dll!NtDelayExecution]' o '[Engine.dll!run]' o '[Engine.dll]' >named
    ps-resolve --image game.exe --images . raw | cut -sf 5,10 | diff named -
    [ "$(sed 's/size=[^ ]*/size=0x900000/' raw | stack --image game.exe --images . | uniq)" = '[Engine.dll]' ]
}

@test "an ELF library gives frames when it is named, and a demangled leaf when it is not" {
    cat >engine.c <<'END'
#include <unistd.h>
__attribute__((noinline)) void step(void (*callback)(void)) __asm__("_ZN6Engine4stepEPFvvE");
void step(void (*callback)(void)) { for (volatile int i = 0; i < 3000000; i++) {} callback(); usleep(1); }
END
    cat >game.c <<'END'
#include <unistd.h>
void step(void (*callback)(void)) __asm__("_ZN6Engine4stepEPFvvE");
static void rest(void) { usleep(4000); usleep(1); }
int main(void) { for (int i = 0; i < 60; i++) step(rest); }
END
    cc -O2 -shared -fPIC -o libengine.so engine.c
    cc -O2 -o game game.c "$PWD/libengine.so"
    ps-record --hz 500 -o raw -- ./game
    ps-resolve --image game raw >alone
    grep -q ';main (0x[0-9a-f]*);\[libengine.so!Engine::step(void (\*)())\]$' alone
    grep -qP '\tmwou\t.*;main \S+;rest \S+;\[libc.so.6!clock_nanosleep\]$' alone
    ps-resolve --image game --image libengine.so raw >both
    ps-resolve --image libengine.so raw | cmp both -
    grep -q ';main \S*;libengine.so!Engine::step(void (\*)()) \S*;rest \S*;\[libc.so.6!clock_nanosleep\]$' both
}

# A recording of a game whose work is in a library, which calls back into the game.
record_engine() {
    cat >engine.c <<'END'
__attribute__((noipa)) void churn(void) { for (volatile int i = 0; i < 100000000; i++) {} }
void step(void (*callback)(void)) { churn(); callback(); __asm__ volatile(""); }
END
    cat >game.c <<'END'
void step(void (*callback)(void));
static void think(void) { for (volatile int i = 0; i < 100000000; i++) {} }
int main(void) { step(think); return 0; }
END
    cc -O2 -shared -fPIC -o libengine.so engine.c
    cc -O2 -o game game.c "$PWD/libengine.so"
    ps-record --hz 1000 -o raw -- ./game
}

@test "a live recording shows every module, each image before its functions; with --image, -a is suggested" {
    record_engine
    run -0 --separate-stderr ps-resolve raw
    ps-resolve -a --image game raw | cmp - <(echo "$output")
    # The Windows recorder writes no #process note.
    grep -v '^#process' raw | ps-resolve | cmp - <(grep -v '^#process' <<<"$output")
    [ -z "$stderr" ]
    grep -qP '\tmu\t.*\t_start \S+;libc.so.6!.*;main \S+;libengine.so!step \S+;libengine.so!churn \S+$' <<<"$output"
    [[ $output == *'#image module=libengine.so '*'#function module=libengine.so '* ]]
    [ "$(grep -c '^#image module=libengine.so' <<<"$output")" -eq 1 ]
    awk '{ print } /libengine.so\+/ { for (i = 0; i < 100; i++) print }' raw >mostly-engine
    run -0 --separate-stderr ps-resolve --image game mostly-engine
    [[ $stderr == *'% of the running time is in modules that were not loaded; -a '* && $stderr != *$'\n'* ]]
    grep -qP '\t_start \S+;main \S+;\[libengine.so!churn\]$' <<<"$output"
}

@test "a library is known by its build id and the exe by its hash, and it can still take new names" {
    local id
    record_engine
    id=$(readelf -n libengine.so | awk '/Build ID/ { print $3 }')
    ps-resolve raw >resolved
    grep -q "^#image module=libengine.so build_id=$id base=" resolved
    grep -q "^#image module=game sha256=$(sha256sum game | cut -c -64) base=" resolved
    nm libengine.so | sed s/churn/Stir/ >names
    ps-resolve --functions libengine.so=names resolved >renamed
    grep -q 'libengine.so!step \S*;libengine.so!Stir \S*$' renamed
}

@test "a module whose file is missing is reported once, and the stack goes on past it" {
    record_engine
    mkdir moved
    mv libengine.so moved
    run -0 --separate-stderr ps-resolve -a raw
    [[ $stderr == *'libengine.so: its functions are not shown: '*'No such file'* && $stderr != *$'\n'* ]]
    grep -qP '\tmo\t.*;main \S+;\[libengine.so\]$' <<<"$output"
    grep -qP '\tm\t.*;main \S+;\[libengine.so\];think \S+$' <<<"$output"
    run -0 ps-resolve -a --images moved raw
    [[ $output == *';libengine.so!step '* ]]
}

@test "an exe that is gone loses its names, and the other modules keep theirs" {
    record_engine
    nm game >names
    mkdir moved
    mv game moved
    run -0 --separate-stderr ps-resolve raw
    [[ $stderr == *'game: its functions are not shown: '*'No such file'* && $stderr != *$'\n'* ]]
    grep -qP '\t\[game\];libc.so.6!.*;\[game\];libengine.so!step \S+;libengine.so!churn \S+$' <<<"$output"
    run -0 --separate-stderr ps-resolve --functions names raw
    [[ $stderr == *'names: is not used: '*'No such file'* ]]
    fails_with 'game: No such file or directory' ps-resolve --image ./game raw
}

@test "a sample that the recorder doubts is never flagged as proved" {
    record_engine
    awk -F '\t' -v OFS='\t' '/^#/ { print } $7 ~ /^libengine/ { $5 = "m"; print; $5 = "md"; print }' raw >doubted
    ps-resolve doubted | cut -sf 5 | sort -u >flags
    printf '%s\n' mgd mu | diff - flags
}

@test "each of two joined captures has its own default: all modules only if it was recorded live" {
    record_engine
    grep -vE '^#(process|build) ' raw >not-live
    cat raw not-live raw | ps-resolve 2>/dev/null |
        awk -F '\t' '/^#profstream/ { n++ } $7 ~ /^libengine/ && $10 ~ /churn/ { print n, $10 ~ /\[libengine/ }' | uniq >got
    printf '1 0\n2 1\n3 0\n' | diff - got
}

@test "--image takes a module's bare name, and refuses one that no module has" {
    record_engine
    ps-resolve --image ./libengine.so raw >by-path
    mkdir elsewhere
    cd elsewhere
    ps-resolve --image LIBENGINE.so ../raw | cmp ../by-path -
    grep -q ';libengine.so!churn ' ../by-path
    fails_with 'libother.so: No such file or directory, and the stream has no module' ps-resolve --image libother.so ../raw
}

# in_engine BASE NAME PATH FUNCTION: a module's note, and a sample in that function of it.
in_engine() {
    local offset=$((0x$(start_of engine.dll "$4") + 2 - 0x10000000))
    printf '#module base=0x%x size=%s name=%s path=%s\n' "$1" "$(size_of engine.dll)" "$2" "$3"
    printf '1\t0\t-\t1\t-\t0x%x\t%s+0x%x\t-\t-\t-\n' $(($1 + offset)) "$2" "$offset"
}

@test "a function that waits gives the flag w, however its module is loaded" {
    in_engine 0x10000000 engine.dll engine.dll NtDelayExecution >raw
    [ "$(ps-resolve --image game.exe -a raw | cut -sf 5)" = w ]
    [ "$(ps-resolve --image game.exe --image engine.dll raw | cut -sf 5)" = w ]
}

@test "a Windows path is found in the Wine prefix, in any letter case" {
    mkdir -p prefix/dosdevices prefix/drive_c/Games
    ln -s ../drive_c prefix/dosdevices/c:
    cp engine.dll prefix/drive_c/Games/Engine.dll
    in_engine 0x10000000 engine.dll 'C:\games\ENGINE.DLL' run >raw
    [[ $(WINEPREFIX=prefix stack --image game.exe -a <raw) == 'engine.dll!run '* ]]
    mkdir -p prefix/drive_c/windows/system32
    mv prefix/drive_c/Games/Engine.dll prefix/drive_c/windows/system32
    [[ $(sed 's/ path=.*//' raw | WINEPREFIX=prefix stack --image game.exe -a) == 'engine.dll!run '* ]]
}

@test "300 modules are resolved, and a module that takes another's place changes what its addresses mean" {
    local i
    in_engine 0 NAME engine.dll run >pattern
    for i in {1..300}; do
        printf '%d %x %x\n' "$i" $((0x10000000 + i * 0x100000)) $((0x10000000 + i * 0x100000 + $(sed -n 's/.*+\(0x[0-9a-f]*\).*/\1/p' pattern)))
    done | awk -v OFS='\t' 'NR == FNR { line[NR] = $0; next } {
        note = line[1]; sub(/0x0/, "0x" $2, note); sub(/NAME/, "m" $1 ".dll", note); print note
        sample = line[2]; sub(/0x[0-9a-f]+/, "0x" $3, sample); sub(/NAME/, "m" $1 ".dll", sample); print sample
    }' pattern - >raw
    in_engine 0x10100000 other.dll engine.dll run >>raw
    (ulimit -Sn 64 && stack --image game.exe -a <raw) | sed 's/!run .*//' >got
    printf '%s.dll\n' m{1..300} other | diff - got
}

@test "the vdso is unwound by its own tables, though it has no file" {
    cat >clock.c <<'END'
#include <time.h>
int main(void) { struct timespec now; for (int i = 0; i < 3000000; i++) clock_gettime(CLOCK_MONOTONIC, &now); }
END
    cc -O2 -o clock clock.c
    ps-record --hz 1000 -o raw -- ./clock
    ps-resolve -a raw | awk -F '\t' '$7 ~ /^vdso/ && $5 !~ /d/' >in-vdso
    [ -s in-vdso ]
    run -1 grep -vP '\tmq?uq?\t.*\t_start .*;vdso![^;]*$' in-vdso
}

@test "in 64-bit Windows, a jump within a function that has a frame register ends no epilogue" {
    build x86_64-w64-mingw32-gcc game64.exe -O0 -fno-omit-frame-pointer <<'C'
volatile int n;
void stale(void) { n++; }
void loops(void) { char room[16]; stale(); for (room[0] = 0; room[0] < n; room[0]++) n--; }
int main(void) { loops(); return 0; }
C
    local jump
    jump=$(objdump -d game64.exe | sed -n '/<loops>:/,/^$/s/^ *\([0-9a-f]*\):.*jmp .*/\1/p')
    # Its frame is rbp and 0x30 bytes. A return address of an earlier call lies at the stack pointer.
    sample "$jump" "$(return_in game64.exe __tmainCRTStartup)@0" 30@2 0@3 "$(return_in game64.exe main)@38" >raw
    [[ $(stack --image game64.exe <raw) == 'main '*';loops '* ]]
}
