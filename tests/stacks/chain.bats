#!/usr/bin/env bats
# The chain search on the code that real games hold. tests/stacks/patterns has the assembly, and explains the samples.
# shellcheck disable=SC2034,SC2154 # patterns.bash reads IMAGES and sets image
# Seconds: 6
load ../support/common
load ../support/patterns

setup_file() {
    need_command i686-w64-mingw32-as
    need_command x86_64-w64-mingw32-as
    build_images 32 64 '32 1' '32 2' '32 3' '64 3' '32 0 executable' '64 0 executable'
}

setup() {
    common_setup
    IMAGES=(32 64)
    STALE='~old_inner.ret ~old_outer.ret'
    INNER="plain_leaf.ip $STALE plain_inner.ret ~old_import.ret"
    use_image 32
}

repeat() {
    awk -v count="$1" -v words="$2" 'BEGIN { while (count--) printf "%s ", words }'
}

@test "stale words are dropped, wherever they lie" {
    walks "$INNER plain.ret" "plain_leaf.ip plain_inner.ret $STALE ~run.old_outer plain.ret" \
        "plain_inner ~disguise.ret plain.ret"
}

@test "calls and pointers lead through an incremental link's jump table" {
    walks "linked_leaf.ip $STALE linked_inner.ret linked.ret" "thunk_linked_leaf linked_inner.ret linked.ret" \
        "linked_leaf.ip ~linked_spare.ret linked_inner.ret linked.ret" \
        "linked_leaf.ip linked_inner.ret linked_method.ret $STALE linked_virtually.ret"
}

@test "__SEH_prolog and __SEH_epilog are frames only while they run" {
    IMAGES=(32)
    walks "$INNER guarded_frame.ret ~guarded_frame.prolog run.guarded_frame entry.ret ." "seh_epilog.ip guarded_frame.epilog" \
        "seh_prolog.ip guarded_frame.prolog $STALE ~guarded_frame.prolog run.guarded_frame entry.ret ."
}

@test "a frame whose return address __SEH_epilog holds in a register costs no other" {
    raw "seh_epilog.ip_in_register run.guarded_frame entry.ret ." | resolve full | stacks >got
    [[ $(<got) == ?' entry;run;'*seh_epilog ]]
}

@test "a __finally block, which its own function calls, is part of that function" {
    IMAGES=(32)
    local sample='plain_leaf.ip guarded_frame.in_finally guarded_frame.after_finally'
    LISTS='full partial' OPTION=--recursion walks "$sample"
    # Without a list, it passes for a function.
    [[ $(raw "$sample" | resolve none | stacks) == '- entry;run;guarded_frame;FUN_'*';plain_leaf' ]]
}

@test "__chkstk is a frame only while it runs" {
    walks "chkstk.ip big_frame.probe" "$INNER big_frame.ret $STALE ~big_frame.probe run.big_frame entry.ret ."
    IMAGES=(32)
    walks "chkstk.ip big_frame.alloca $STALE ~big_frame.probe run.big_frame entry.ret ."
}

@test "jump tables and index tables among the code hide no call" {
    walks "$INNER switches.ret" "$INNER after_tables.ret"
    IMAGES=(32)
    walks "$INNER copies.ret"
}

@test "data that happens to point into a function does not split it" {
    walks "$INNER coincides.ret"
}

@test "text among the code hides no function" {
    walks "$INNER after_text.ret calls_back_over_text.ret"
}

@test "a distant piece has its function's name, and its size swallows no neighbour" {
    walks "$INNER split.cold" "split.cold run.split entry.ret ." "plain_leaf.ip split.ret" "$INNER after_split.ret"
}

@test "imports are followed through slots, stubs and registers, in a file or a dump" {
    IMAGES=(32 64 '32 1' '32 2' '32 3' '64 3')
    walks "dll $STALE sleeps.ret" "dll ~old_import.ret $STALE sleeps_by_stub.ret" \
        "dll ~plain_inner.ret sleeps_by_register.ret" "dll $STALE tail_calls.ret"
}

@test "a callback from a DLL keeps the frames beyond the DLL" {
    IMAGES=(32 64 '32 3')
    walks "$INNER callback.ret $STALE enumerates.ret"
}

@test "forwarders lead through another section, flagged as code or not" {
    IMAGES=(32 64 '32 0 executable' '64 0 executable')
    local inner="plain_leaf.ip protected.ret $STALE"
    walks "$inner guarded_by_jump.ret" "$inner guarded_by_slot.ret" "guard_slot guarded_by_slot.ret" \
        "$inner guard_early.ret guarded_deeply.ret"
    IMAGES=(32 '32 0 executable')
    walks "$inner guarded_by_return.ret"
}

@test "a call that never returns belongs to the function that it ends" {
    walks "dll $STALE quit.ret fatal.ret fails.ret" "plain_leaf.ip after_fatal.ret"
}

@test "a function that the list misses is still a frame" {
    walks "$INNER in_gap.ret $STALE above_gap.ret" "$INNER method.ret $STALE dispatches.ret"
}

@test "bytes inside an instruction are no call" {
    walks "plain_leaf.ip ~disguise.fake disguise.ret"
    raw "plain_leaf.ip disguise.fake disguise.ret" | resolve full | grep -v '^#' | cut -f 8 >got
    [[ $(<got) == "$(awk '$1 == "disguise.ret" { print $2 }' "$image/symbols"),"* ]]
}

@test "tail calls leave no frame, and lose none" {
    walks "plain_leaf.ip tail_last.ret $STALE tail_calls.ret" "tail_second $STALE tail_calls.ret"
}

@test "--recursion keeps every level of a run, which otherwise shows once" {
    local sample
    sample="plain_leaf.ip recurses.ret $(repeat 300 "$STALE recurses.again")"
    OPTION=--recursion walks "$sample"
    [[ $(raw "$sample" | resolve full | stacks) == '- entry;run;recurses;plain_leaf' ]]
}

@test "mutual recursion keeps every level, with or without --recursion" {
    local sample
    sample="pong.ip $(repeat 200 "ping.ret $STALE pong.ret") ping.ret"
    walks "$sample"
    OPTION=--recursion walks "$sample"
}

@test "a record of 65,535 words keeps a true chain of 2,000 frames" {
    IMAGES=(32)
    LISTS=full walks "pong.ip $(repeat 1535 '~old_import.ret') \
        $(repeat 999 "ping.ret $(repeat 31 "$STALE") pong.ret") $(repeat 61 '~old_inner.ret') ping.ret"
    [[ $(cut -f 8 without-notes | tr , '\n' | wc -l) == 65535 ]]
}

@test "a scan that hit its limit keeps the frames that it has" {
    local sample="$INNER in_gap.ret above_gap.ret $STALE ."
    FLAGS=l START=unknown walks "$sample"
    [[ $(FLAGS=l raw "$sample" | resolve full | stacks) == ?' above_gap;in_gap;plain_inner;plain_leaf' ]]
}

@test "b flags a broken link, beyond which the frames are kept" {
    [[ $(raw 'plain_leaf.ip plain_inner.ret run.plain entry.ret .' | resolve full | stacks) == \
        'b entry;run;plain_inner;plain_leaf' ]]
}

@test "b flags a chain that misses a known root, but not one whose root is unknown" {
    local sample='plain_leaf.ip plain_inner.ret plain.ret .'
    [[ $(raw "$sample" | resolve full | stacks) == 'b plain;plain_inner;plain_leaf' ]]
    START=unknown walks "$sample"
}

@test "filtering before or after ps-resolve gives the same stacks" {
    # shellcheck disable=SC2016 # it is for awk
    local keep='/^#/ || $1 % 7 == 3'
    ps-decode "$EXAMPLE/lantern.samples" >all
    awk "$keep" all | ps-resolve --image "$EXAMPLE/lantern.exe" | grep -v '^#' >before
    ps-resolve --image "$EXAMPLE/lantern.exe" all | awk "$keep" | grep -v '^#' >after
    [[ -s before ]]
    cmp before after
}
