#!/usr/bin/env bats
# Stale words that the call graph alone would believe. tests/stacks/patterns/evidence.s has the code.
# shellcheck disable=SC2034 # patterns.bash reads IMAGES
load ../support/common
load ../support/patterns

setup_file() {
    need_command i686-w64-mingw32-as
    build_images evidence
}

setup() {
    common_setup
    IMAGES=(evidence)
}

@test "a frame without locals holds no stale word" {
    walks "dll ~release.ret allocate.ret allocates.ret" "dll ~allocate.ret release.ret allocates.ret"
}

@test "a pointer cannot lead to a function that removes other arguments than were passed" {
    walks "work.ip takes_two.ret ~cleans_up.ret passes_two.ret"
}

@test "a virtual call leads to the function in the entry that it reads" {
    walks "work.ip second_method.ret ~first_method.ret calls_second.ret"
}

@test "an import called through a register does not stand between a dispatcher and its task" {
    walks "work.ip task.ret ~naps.ret dispatches.ret"
}

@test "qsort's caller stays, though the dispatcher could have called the callback itself" {
    walks "task.ip sorts.ret dispatches.ret"
}

@test "offsets tell a live recursion from the remains of a deeper one" {
    walks "ping.ip ~pong.ret@10 ~ping.ret@40 pong.ret@100 ping.ret@204 run.ping@308 entry.ret@310 ."
}

@test "no stale chain is long enough to be worth a broken link" {
    walks "dll ~deep.sleep $(printf '~deep.ret %.0s' {1..100}) waits.ret"
}

@test "a link that another almost equals is flagged as a close guess" {
    use_image evidence
    raw "work.ip task.ret dispatches.ret" "work.ip task.ret first_method.ret dispatches.ret" | resolve full | cut -sf 5 >flags
    [ "$(xargs <flags)" = '- g' ]
}
