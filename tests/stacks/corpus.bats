#!/usr/bin/env bats
# Real captures of other programs: agreement with the original analyser, and with their true stacks.

load ../support/common

setup() {
    need_shared
    common_setup
    corpus=$SHARED/corpus
}

resolved() {
    ps-decode "$corpus/$1/$1.samples" | ps-resolve --image "$corpus/$1/$1.exe" --exports "$corpus/$1/exports"
}

@test "the classic method agrees with the original on arena" {
    "$SHARED/tools/conform" "$corpus/arena" 0x423455
}

@test "the classic method agrees with the original on ledger" {
    "$SHARED/tools/conform" "$corpus/ledger"
}

@test "the catalogue leads from a patched exe to its dump" {
    ps-decode "$corpus/catalogue/arena-laa.samples" |
        ps-resolve --catalogue "$corpus/catalogue" --images "$corpus" --exports "$corpus/arena/exports" |
        ps-tally >report
    grep -w arena report
    grep 'Streamer_Thread (0x4232d0)' report
}

@test "99 in 100 of arena's stacks are true, and no share is off by a point" {
    resolved arena | "$SHARED/tools/score" "$corpus/arena" 99 1
}

@test "99 in 100 of ledger's stacks are true, and no share is off by a point" {
    resolved ledger | "$SHARED/tools/score" "$corpus/ledger" 99 1
}

@test "on arena the main thread waits in Render_BindTextures while the streamer compresses" {
    resolved arena | ps-tick --format tsv >table
    # The streamer's commonest state in those ticks. Its thread id is 260.
    state=$(awk -F'\t' '$1 == "outside" && $3 == 260 && $6 ~ /^Render_BindTextures / && !n++ { print $7 }' table)
    [[ $state == *stbi_zlib_compress* ]]
}
