#!/usr/bin/env bats
# --running and --on-cpu mean the same in every view.

load ../support/common
load ../support/tables

# Ticks 0 to 100. By tick mod 4, each of two threads runs, waits twice, and is queued. Frame 10 is slow.
activity() {
    printf '#profstream 1\n#capture period_us=4000 main=1\n'
    awk -v OFS='\t' 'BEGIN {
        split("Run Wait Wait Queue", name, " ")
        split(",w,w,q", flag, ",")
        for (tick = 0; tick <= 100; tick++) {
            k = tick % 4 + 1
            frame = tick < 40 ? int(tick / 4) : tick < 60 ? 10 : int(tick / 4) - 4
            stack = sprintf("main (0x400000);%s (0x40%d000)", name[k], k == 3 ? 2 : k)
            print tick, tick * 4000, frame, 1, "m" flag[k], "0x00401000", "-", "-", 0, stack
            print tick, tick * 4000, frame, 2, flag[k] ? flag[k] : "-", "0x00401000", "-", "-", 0, stack
        }
    }'
}

setup() {
    common_setup
    activity >stream
}

# Prints which of the three functions its input names.
named() {
    grep -oE '(Run|Wait|Queue) \(' | cut -d ' ' -f 1 | sort -u | xargs
}

@test "each view keeps the same samples" {
    for view in ps-tally ps-fold ps-calls 'ps-calls --traces' 'ps-diff --format tsv stream' 'ps-tick --pair main' \
        'ps-tick --pair main --select' 'ps-frames --format json' 'ps-frames --select' 'ps-export --format speedscope'; do
        echo "$view"
        read -ra command <<<"$view"
        [ "$("${command[@]}" stream | named)" = 'Queue Run Wait' ]
        [ "$("${command[@]}" --running stream | named)" = 'Queue Run' ]
        [ "$("${command[@]}" --on-cpu stream | named)" = Run ]
        [ "$("${command[@]}" --on-cpu --running stream | named)" = Run ]
    done
}

@test "what is left out changes no time" {
    run -0 rows ps-tally --on-cpu stream
    has_line '1|self|26|100.00|102.97|4.90|Run (0x401000)'
    ps-tally --on-cpu --format json stream | jq -e '[.overview.threads[] | .waiting, .queued] == [50, 25, 50, 25]'
    run -0 ps-tally --on-cpu stream
    has_line '75 waiting or queued samples left out, 74.3% of all'
    ps-frames --on-cpu --select stream | grep -x '#span ticks=20 us=80000 frames=1'
    ps-calls --on-cpu --format json stream | jq -e '[.rows[].percent] | length > 0 and all(. == 100)'
}

@test "ps-annotate and ps-report count only what is kept" {
    ps-decode "$EXAMPLE/lantern.samples" | ps-resolve --image "$EXAMPLE/lantern.exe" |
        awk -F '\t' -v OFS='\t' '!/^#/ && $1 % 2 { sub(/[-w]/, "", $5); $5 = $5 "q" } 1' >marked
    awk -F '\t' '/^#/ || $5 !~ /[wq]/' marked >kept
    ps-annotate --format tsv kept >expected
    [ "$(wc -l <expected)" -gt 10 ]
    ps-annotate --format tsv --on-cpu marked | cmp - expected
    run -0 ps-report --running --folded folded --image "$EXAMPLE/lantern.exe" "$EXAMPLE/lantern.samples"
    ps-decode "$EXAMPLE/lantern.samples" | ps-resolve --image "$EXAMPLE/lantern.exe" | ps-fold --running | cmp - folded
}

@test "a filter that finds nothing to leave out says so" {
    game >unmarked
    run -0 --separate-stderr ps-fold --on-cpu unmarked
    warned 'marks no sample as waiting or queued'
    run -0 --separate-stderr ps-fold --on-cpu stream
    was_quiet
}
