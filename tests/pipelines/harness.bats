#!/usr/bin/env bats
# The tests' own guards work: each mistake that support/strict.bash is there to catch fails a test.
# shellcheck disable=SC2016 # the inner tests expand them

load ../support/common

# verdicts BODY...: runs a test with each body, and prints `ok` or `not` for each.
verdicts() {
    local body number=0
    echo "load '$ROOT/tests/support/common'" >inner.bats
    echo 'crash() { echo a; sh -c "kill -SEGV \$\$"; }' >>inner.bats
    for body; do
        printf '@%s "%d" {\n%s\ntrue\n}\n' test $((++number)) "$body" >>inner.bats
    done
    env -i PATH="$PATH" "$BATS_ROOT/bin/bats" --tap inner.bats >inner.log 2>&1 3>&- || true
    grep -oE '^(ok|not)' inner.log | xargs
}

@test "a crash fails a test from inside a pipeline, a substitution or run" {
    [ "$(verdicts 'crash | cat' '[ "$(crash)" = a ]' 'diff <(crash | cat) - <<<a' \
        'f() { crash | cat; }; run -0 f' '[ "$(crash || true)" = a ]')" = 'not not not not ok' ]
    grep 'inner.bats, line 8' inner.log
}

@test "a comparison of nothing with nothing fails a test" {
    [ "$(verdicts ': | diff - <(:)' ': >a; : | cmp a -' ': >a; cmp a a' 'echo b | diff - <(echo a)' \
        'echo a | diff - <(echo a)')" = 'not not not not ok' ]
}
