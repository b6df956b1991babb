#!/usr/bin/env bats
# The scorer, on a capture small enough to score on paper.

load ../support/common

setup() {
  score=$BATS_TEST_DIRNAME/accuracy/score
  common_setup
  mkdir -p toy/exports
  printf '{"kind":"function","va":"0x%s","name":"%s","size":16}\n' 10 main 20 walk 30 FUN_00000030 \
    >toy/exports/toy.functions.jsonl
  # Tick 1 recurses, tick 2 returns to the very end of walk, and tick 4 is unknown.
  printf '%s\t7\t%s\t%s\n' 0 21 15 1 21 25,25,15 2 31 30,15 3 9000 15 4 21 '?' >toy/toy.truth.tsv
  {
    sample 0 21 15 'main (0x10);walk (0x20)'
    sample 1 21 15 'main (0x10);walk (0x20)'
    sample 2 31 30,15 'main (0x10);walk (0x20);FUN_00000030'
    sample 3 9000 15 'main (0x10);[ntdll.dll]'
    sample 4 21 - 'walk (0x20)'
  } >right
}

sample() {
  printf '%s\t0\t0\t7\t-\t0x%s\t-\t%s\t0\t%s\n' "$@"
}

@test "true stacks score in full" {
  run -0 "$score" toy --min-exact 100 --min-sites 100 --max-error 0 <right
  [ "${lines[1]}" = $'100.00\t100.00\t0.00\t-' ]
}

@test "a stale frame costs its sample, and inflates its function" {
  { grep -v '^3' right && sample 3 9000 25,15 'main (0x10);walk (0x20);[ntdll.dll]'; } >stale
  run -0 "$score" toy <stale
  [ "${lines[1]}" = $'75.00\t75.00\t25.00\twalk' ]
  run -1 "$score" toy --min-exact 76 <stale
  run -1 "$score" toy --max-error 24 <stale
}

@test "a wrong call site in the right function costs only sites" {
  sed '1s/\t15\t/\t1a\t/' right >moved
  run -1 --separate-stderr "$score" toy --min-sites 76 <moved
  [ "${lines[1]}" = $'100.00\t75.00\t0.00\t-' ]
}

@test "a sample that the stream lacks is wrong" {
  run -0 "$score" toy < <(grep -v '^[03]' right)
  [ "${lines[1]}" = $'50.00\t50.00\t50.00\tmain' ]
}

@test "a raw stream is refused, not scored" {
  run -1 "$score" toy <<<$'0\t0\t0\t7\t-\t0x21\t-\t15\t-\t-'
  [[ $output == *'standard input:1: not a resolved sample'* ]]
}
