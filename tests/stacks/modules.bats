#!/usr/bin/env bats
# Programs of several modules, and the names of leaves outside them.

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
    need_command llvm-cxxfilt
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
    ps-resolve raw >alone
    grep -q ';main (0x[0-9a-f]*);\[libengine.so!Engine::step(void (\*)())\]$' alone
    grep -qP '\tmwou\t.*;main \S+;rest \S+;\[libc.so.6!clock_nanosleep\]$' alone
    ps-resolve --image game --image libengine.so raw >both
    ps-resolve --image libengine.so raw | cmp both -
    grep -q ';main \S*;libengine.so!Engine::step(void (\*)()) \S*;rest \S*;\[libc.so.6!clock_nanosleep\]$' both
}
