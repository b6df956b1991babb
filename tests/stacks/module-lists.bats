#!/usr/bin/env bats
# Function lists that are given by module, and the perf maps of JIT compilers.

# shellcheck disable=SC2154 # run sets stderr
load ../support/common
load ../support/images

# A program in bin/, and a stream with a sample in the library, which is loaded late, called from main.
make_program() {
    mkdir bin lists
    build gcc bin/libengine.so.1 -shared -fPIC <<<'volatile int n; int run(void) { return n * 7; }'
    build gcc bin/game -no-pie bin/libengine.so.1 <<<'int run(void); int main(void) { return run() + 1; }'
    local start end
    read -r start end < <(readelf -lW bin/libengine.so.1 | awk '$1 == "LOAD" { last = $3 " " $6 } END { print last }')
    run_at=$(start_of bin/libengine.so.1 run) main_at=$(start_of bin/game main)
    {
        echo '#capture base=0x400000'
        echo '#module base=0x400000 size=0x5000 name=game path=bin/game'
        sample "$main_at" -
        echo "#module base=0x10000000 size=$((start + end)) name=libengine.so.1 path=bin/libengine.so.1"
        printf '1\t0\t-\t1\tm\t0x%x\tlibengine.so.1+0x%s\t%s\t-\t-\n' $((0x10000000 + 0x$run_at)) "$run_at" \
            "$(return_in bin/game main)"
    } >raw
    echo "$run_at 0 Run" >engine
    echo "$main_at 0 Main" >exe
    wanted="Main (0x$main_at);libengine.so.1!Run (0x$run_at)"
}

last() {
    stack "$@" <raw | tail -n 1
}

@test "MODULE=FILE names a module, with or without -a and --image, in any letter case" {
    make_program
    local lists=(--functions LIBENGINE.SO.1=engine --functions game=exe)
    [ "$(last "${lists[@]}")" = "$wanted" ]
    [ "$(last -a "${lists[@]}")" = "$wanted" ]
    [ "$(last "${lists[@]}" --image bin/game --image bin/libengine.so.1)" = "$wanted" ]
    [ "$(last --functions libengine=engine --functions exe)" = "$wanted" ]
    head -n 3 raw | ps-resolve >stream
    echo "$(objdump -d bin/game | sed -n 's/^0*\(.*\) <run@plt>:/\1/p') 0 Stub" >stubs
    ps-annotate --functions GAME=stubs stream | grep 'call.*Stub'
}

@test "a directory's lists go to the modules that they are named after" {
    make_program
    cp exe lists/Game.txt
    cp bin/game lists
    cp engine lists/libengine.so.csv
    echo "$run_at 0 Worse" >lists/libengine.map
    [ "$(last --functions lists)" = "$wanted" ]
    [[ $(last --functions lists --functions libengine=lists/libengine.map) == *Worse* ]]
    cp engine lists/libengine.so.txt
    fails_with 'are both lists for libengine.so.1' ps-resolve --functions lists raw
}

@test "a list whose file has = in its name is still the exe's" {
    make_program
    cp exe libengine=engine
    [ "$(last --functions libengine=engine)" = "Main (0x$main_at);[libengine.so.1!run]" ]
}

@test "a list that is missing, unused or given twice is reported" {
    make_program
    fails_with 'absent: No such file' ps-resolve --functions other.dll=absent raw
    fails_with 'both lists for game' ps-resolve --functions exe --functions game=engine raw
    fails_with 'holds no list' ps-resolve --functions lists raw
    cp engine lists/other.csv
    run -0 --separate-stderr ps-resolve --functions libeng=engine --functions lists raw
    [[ $stderr == *'libeng=engine: was not used'*'lists: was not used'* ]]
    rm bin/libengine.so.1
    run -0 --separate-stderr ps-resolve --functions libengine=engine raw
    [[ $stderr == *'engine: is not used, because the file of libengine.so.1'* ]]
}

@test "a perf map's later lines replace earlier ones, and damaged lines are passed over" {
    make_program
    printf '%s\r\n' '7000 100 old' 'nonsense' '0x7040 0x20 new;one' '8000 10 LazyCompile:*f a.js:1' >map
    { head -n 2 raw && sample 7010 - && sample 7050 - && sample 800f - && sample 8010 -; } >samples
    run -0 --separate-stderr stack --functions jit=map samples
    [[ $stderr == *'map:2: is not'* ]]
    [ "$output" = '[outside game code]
jit!new:one (0x7040)
jit!LazyCompile:*f a.js:1 (0x8000)
[outside game code]' ]
}

teardown() {
    [[ ! -s pid ]] || rm -f "/tmp/perf-$(<pid).map"
}

@test "a perf map that grows while the stream flows names the later samples" {
    make_program
    echo $BASHPID >pid
    mkfifo in out
    ps-resolve -a <in >out 3>&- &
    exec 7>in 8<out
    { head -n 2 raw && echo "#process pid=$(<pid)" && sample 7010 -; } >&7
    [[ $(grep -m 1 -v '^#' <&8) == *'[outside game code]' ]]
    echo '7000 20 late' >"/tmp/perf-$(<pid).map"
    sample 7010 - >&7
    exec 7>&-
    [[ $(cat <&8) == '#function module=jit start=0x7000 end=0x7020 '*$'\tjit!late (0x7000)' ]]
    wait $!
}

@test "a recorded program's JIT code is named as a leaf and as a caller" {
    need_command ps-record
    [[ $(uname -m) == x86_64 ]] || skip 'the generated code is for x86-64'
    build gcc compiler <<'C'
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
int main(void)
{
    // Each function builds a frame. The first calls the second, which counts down from 2^24.
    static const char outer[] = "\x55\x48\x89\xe5\xe8\x37\0\0\0\x5d\xc3";
    static const char inner[] = "\x55\x48\x89\xe5\xb9\0\0\0\1\xff\xc9\x75\xfc\x5d\xc3";
    char *code = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), path[40];
    memcpy(code, outer, sizeof outer);
    memcpy(code + 64, inner, sizeof inner);
    sprintf(path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w"), *pid = fopen("pid", "w");
    fprintf(map, "%p 10 outer\n%p 10 inner\n", code, code + 64);
    fprintf(pid, "%d\n", getpid());
    fflush(NULL);
    while (clock() < CLOCKS_PER_SEC * 3 / 2)
        ((void (*)(void))code)();
}
C
    ps-record -o raw -- ./compiler
    grep -x "#process pid=$(<pid)" raw
    ps-resolve -a --jobs 1 raw >stream
    ps-resolve -a --jobs 3 raw | cmp - stream
    ps-fold stream | sed 's/ (0x[0-9a-f]*)//g' | grep ';main;jit!outer;jit!inner '
    [ "$(grep -c '^#function module=jit' stream)" -eq 2 ]
    ps-resolve --image compiler raw >stream
    grep -m 1 'main (0x[0-9a-f]*);\[jit!inner\]$' stream
}
