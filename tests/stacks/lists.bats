#!/usr/bin/env bats
# Lists through ps-resolve --functions, and the check that a list fits its image.
# Seconds: 18

load ../support/common
load ../support/lists

setup_file() {
    ps-decode "$EXAMPLE/lantern.samples" >"$BATS_FILE_TMPDIR/raw"
}

resolve() {
    ps-resolve "$BATS_FILE_TMPDIR/raw" --image "$EXAMPLE/lantern.exe" "$@"
}

# score_once SCORER...: score the file `resolved`, unless another list gave the very same samples.
score_once() {
    local sum
    sum=$(grep -v '^#' resolved | cksum)
    [[ -e "scored $sum" ]] || "$@" <resolved
    touch "scored $sum"
}

# moved DISTANCE: the example's list, with every start moved.
moved() {
    local start rest
    list_as perf "$EXAMPLE" | while read -r start rest; do
        printf '%x %s\n' $((0x$start + $1)) "$rest"
    done
}

@test "the example's functions give true stacks in every format, with and without sizes" {
    check() {
        resolve --functions list >resolved 2>message
        [[ ! -s message ]]
        ps-functions list --image "$EXAMPLE/lantern.exe" | grep pre_c_init
        score_once "$ROOT/tests/stacks/accuracy/score" "$EXAMPLE" --min-exact 99 --max-error 1
    }
    each_list "$EXAMPLE" check
}

@test "arena's functions give true stacks in every format, with and without sizes" {
    need_shared
    local arena=$SHARED/corpus/arena
    ps-decode "$arena/arena.samples" >raw
    check() {
        ps-resolve raw --image "$arena/arena.exe" --functions list >resolved
        score_once "$SHARED/tools/score" "$arena" 99 1
    }
    each_list "$arena" check
}

@test "what ps-functions prints resolves as its sources do, and reads back unchanged" {
    list_as nm "$EXAMPLE" unsized | awk 'NR % 3' >partial
    ps-functions partial --image "$EXAMPLE/lantern.exe" >whole
    ps-functions whole | cmp - whole
    ps-functions whole --image "$EXAMPLE/lantern.exe" | cmp - whole
    cmp <(resolve --functions partial) <(resolve --functions whole)
}

@test "--functions takes the place of --exports, and may be given once for an image" {
    list_as perf "$EXAMPLE" | sed 's/ \([^ ]*\)$/ my_\1/' >list
    resolve --exports nowhere --functions list | grep -c 'my_main (0x'
    run -2 resolve --functions list --functions list
}

@test "the classic method uses the list alone, and runs an unsized function to the next start" {
    echo '401000 0 everything' >list
    resolve --method classic --functions list >resolved
    [[ $(grep -c '^#function' resolved) -eq 1 ]]
    grep -v '^#' resolved | grep -c 'everything (0x401000)'
}

@test "a list whose starts are outside the code is refused, and a rebased one is named" {
    moved 0x10000000 >list
    fails_with '255 of its 255 functions start outside the code' resolve --functions list
    fails_with 'rebased to 0x10400000' resolve --functions list
    cmp <(ps-functions list --image "$EXAMPLE/lantern.exe" --base 0x10400000) \
        <(moved 0 | ps-functions - --image "$EXAMPLE/lantern.exe")
}

@test "a function that is moved up does not run past the last address" {
    echo '11000 fffffffffff00000 endless' >list
    ps-functions list --image "$EXAMPLE/lantern.exe" --base 0x10000 | grep -x '401000 ffffffffffbfefff endless'
}

@test "a list on which calls do not land is refused, unless forced" {
    for distance in 3 0x30; do
        moved "$distance" >list
        fails_with 'hardly any call lands' resolve --functions list
        fails_with '--force' resolve --functions list --method classic
    done
    resolve --functions list --force >resolved 2>message
    grep -q 'going on' message
}

@test "with the image, a map's labels inside functions and in data are left out" {
    need_command objdump
    list_as ida-map "$EXAMPLE" >list
    ps-functions list --image "$EXAMPLE/lantern.exe" >expected
    objdump -d "$EXAMPLE/lantern.exe" | awk 'NF > 2 && $(NF - 1) == "jne" && n++ < 40 { print $NF }' | while read -r target; do
        printf ' 0001:%08X again\n' $((target - 0x401000))
    done >>list
    echo ' 0002:00000000 score' >>list
    [[ $(grep -c again list) -eq 40 ]]
    ps-functions list --image "$EXAMPLE/lantern.exe" | cmp - expected
}

@test "a JSON list of another image is refused by its hash" {
    list_as json "$EXAMPLE" | jq -c 'if .kind == "image" then .program_sha256 = "0" * 64 else . end' >list
    fails_with 'describes another image' resolve --functions list
}

@test "Ghidra's base for a position-independent ELF file is undone" {
    local tool=$BUILD/bin/ps-fold start name
    need_command nm
    [[ $(od -An -j16 -N4 -tx1 "$tool") == ' 03 00 3e 00' ]] || skip 'the tools are not x86-64 PIE files'
    echo Name,Location >list
    nm "$tool" | grep ' T ' | while read -r start _ name; do
        printf 'my_%s,%08x\n' "$name" $((0x$start + 0x100000))
    done >>list
    start=$(nm "$tool" | sed -n 's/^0*\(.*\) T main$/\1/p')
    ps-functions list --image "$tool" 2>messages | grep "^$start .* my_main$"
    grep 'at 0x100000; addresses are shown as in the file' messages
}
