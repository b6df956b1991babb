#!/usr/bin/env bats
# ps-report is the pipeline in one process.

load ../support/common

setup() {
    common_setup
    capture=$EXAMPLE/lantern.samples
    program=(--image "$EXAMPLE/lantern.exe" --exports "$EXAMPLE/exports")
}

@test "it prints the tables of ps-tally and ps-tick, and the stacks of ps-fold" {
    for method in chain classic; do
        ps-decode "$capture" | ps-resolve "${program[@]}" --method $method --also lantern-v2 >resolved
        ps-report "$capture" "${program[@]}" --method $method --also lantern-v2 --top 4 \
            --pair Render_BindTextures --folded folded >report
        { ps-tally --top 4 resolved && ps-tick --top 4 --pair Render_BindTextures resolved; } >piped
        diff -B piped report
        ps-fold resolved | cmp - folded
    done
}

@test "the image and the exports may come from the environment" {
    PS_IMAGES=$EXAMPLE PS_EXPORTS=$EXAMPLE/exports ps-report "$capture" >found
    ps-report "$capture" "${program[@]}" | cmp - found
    grep -q Render_BindTextures found
}

@test "a pair in a function that was never sampled has 0 ticks" {
    ps-report "$capture" "${program[@]}" --pair 0x401012 | grep '^== 0 ticks .*(0x401010)'
}

@test "a pair in no function is an error" {
    fails_with "0x10 is in no function" ps-report "$capture" "${program[@]}" --pair 0x10
}

@test "a capture that is cut short is reported as far as it is whole" {
    head -c 100001 "$capture" >cut.samples
    fails_with "cut.samples: byte" ps-report cut.samples "${program[@]}" --folded folded
    [[ $output == *Game_Frame* ]]
    ps-decode cut.samples >whole || [ $? -eq 1 ]
    [ "$(awk '{ n += $NF } END { print n }' folded)" -eq "$(grep -vc '^#' whole)" ]
}

@test "a failed run leaves an earlier folded file as it was" {
    mkdir out
    echo earlier >out/folded
    fails_with "missing.exe" ps-report "$capture" --image missing.exe --folded out/folded
    [ "$(ls -A out)" = folded ]
    [ "$(cat out/folded)" = earlier ]
    fails_with "absent/folded: No such file" ps-report "$capture" "${program[@]}" --folded absent/folded
}

@test "a folded file is written through a link, even one that leads nowhere yet" {
    mkdir out
    ln -s target out/link
    ps-report "$capture" "${program[@]}" --folded out/link >/dev/null
    [ -L out/link ]
    grep -q Game_Frame out/target
}
