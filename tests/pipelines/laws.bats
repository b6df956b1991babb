#!/usr/bin/env bats
# What holds when ordinary filters stand between the stages, on the example's real capture.

load ../support/common
load ../support/tables

resolve() {
	ps-resolve --image "$EXAMPLE/lantern.exe" --exports "$EXAMPLE/exports" "$@"
}

setup_file() {
	export RAW=$BATS_FILE_TMPDIR/raw RESOLVED=$BATS_FILE_TMPDIR/resolved
	ps-decode "$EXAMPLE/lantern.samples" >"$RAW"
	resolve "$RAW" >"$RESOLVED"
}

without_notes() {
	grep -hv '^#' "$@"
}

# Each takes a raw or a resolved stream, and keeps some of its samples.
only_outside() { grep 'ntdll'; }
only_inside() { grep -v 'ntdll'; }
only_odd_ticks() { awk -F'\t' '/^#/ || $1 % 2'; }
only_other_threads() { awk -F'\t' '$5 !~ /m/'; }
only_the_start() { head -n 700; }
twice() { tee once && cat once; }
FILTERS=(only_outside only_inside only_odd_ticks only_other_threads only_the_start twice)

# Folds with awk alone.
fold_by_hand() {
	awk -F'\t' '!/^#/ { n["thread " $4 ";" $10]++ } END { for (stack in n) print stack, n[stack] }' "$@" | sort
}

# Sums the counts of equal stacks in folded lines.
add_folded() {
	awk '{ count = $NF; sub(/ [0-9]+$/, ""); n[$0] += count } END { for (stack in n) print stack, n[stack] }' | sort
}

# total TABLE [NAME]: the sum of a table's samples in a tally.
total() {
	awk -F'\t' -v table="$1" -v name="${2-}" '$2 == table && (name == "" || $7 == name) { n += $3 } END { print n + 0 }' tally
}

check_totals() {
	local samples outside
	samples=$(grep -vc '^#' "$1")
	outside=$(awk -F'\t' '$5 ~ /o/ { n++ } END { print n + 0 }' "$1")
	[ "$samples" -gt 0 ]
	ps-tally --format tsv "$1" >tally
	[ "$(total summary samples) $(total self)" = "$samples $samples" ]
	[ "$(total summary outside) $(total called-out) $(total module)" = "$outside $outside $outside" ]
	ps-fold "$1" | sort | diff - <(fold_by_hand "$1")
}

@test "totals are conserved through each filter, with # lines kept or lost" {
	for filter in "${FILTERS[@]}"; do
		"$filter" <"$RESOLVED" >kept
		check_totals kept
		without_notes kept >bare
		check_totals bare
	done
}

# The classic rule judges each sample alone.
@test "a filter before ps-resolve gives the samples that it gives after" {
	resolve --method classic "$RAW" | without_notes >whole
	for filter in only_outside only_inside only_odd_ticks only_other_threads twice; do
		"$filter" <whole >want
		"$filter" <"$RAW" >kept
		resolve --method classic kept | without_notes | diff - want
		without_notes kept | resolve --method classic | without_notes | diff - want
	done
}

@test "head before ps-resolve loses no sample that it let through" {
	only_the_start <"$RAW" >kept
	resolve kept >resolved
	[ "$(grep -vc '^#' resolved)" -eq "$(grep -vc '^#' kept)" ]
	check_totals resolved
}

@test "a stream split anywhere gives folded counts that add up" {
	fold_by_hand "$RESOLVED" >whole
	for at in 0 1 3 50 51 52 1234 "$(wc -l <"$RESOLVED")"; do
		{ head -n "$at" "$RESOLVED" | ps-fold && tail -n "+$((at + 1))" "$RESOLVED" | ps-fold; } | add_folded | diff - whole
	done
}

@test "grep and grep -v part a stream into folded counts that add up" {
	{ only_outside <"$RESOLVED" | ps-fold && only_inside <"$RESOLVED" | ps-fold; } | add_folded |
		diff - <(fold_by_hand "$RESOLVED")
}

@test "losing the # lines changes no row of any table" {
	for tool in ps-tally ps-tick; do
		"$tool" --format tsv "$RESOLVED" | sort >want
		[ "$(wc -l <want)" -gt 5 ]
		without_notes "$RESOLVED" | "$tool" --format tsv | sort | diff - want
	done
}

@test "the order of the lines changes no row of a tally" {
	check_totals "$RESOLVED"
	without_notes "$RESOLVED" | sort -k6,6 | ps-tally --format tsv | sort | diff - <(sort tally)
}

@test "a capture joined to itself, at any stage, doubles the counts and keeps shares and ms per frame" {
	check_totals "$RESOLVED"
	awk -F'\t' -v OFS='\t' '!/^#/ { $3 *= 2 } 1' tally | cut -f1-4,6,7 >want
	cat "$RESOLVED" "$RESOLVED" | ps-tally --format tsv | cut -f1-4,6,7 | diff - want
	ps-tally --format tsv "$RESOLVED" "$RESOLVED" | awk -F'\t' '$7 == "samples"' >want
	cat "$RAW" "$RAW" | resolve | ps-tally --format tsv | awk -F'\t' '$7 == "samples"' | diff - want
}

@test "ps-tick's subjects are the main thread's called-out table, and their states add up" {
	main=$(awk -F'\t' '$5 ~ /m/ { print $4; exit }' "$RESOLVED")
	ps-tick --format tsv "$RESOLVED" | without_notes >ticks
	[ -s ticks ]
	ps-tally --format tsv "$RESOLVED" | awk -F'\t' -v main="$main" '$1 == main && $2 == "called-out"' | cut -f3,7 |
		diff - <(cut -f2,6 ticks | uniq)
	awk -F'\t' '{ seen[$3, $6] = $4; n[$3, $6] += $5 } END { for (key in n) if (n[key] != seen[key]) exit 1 }' ticks
}

@test "selecting a pair's ticks leaves its view as it was" {
	function=$(ps-tick --format tsv "$RESOLVED" | awk -F'\t' 'NR == 2 { print $6 }')
	ps-tick --pair "$function" --format tsv "$RESOLVED" | grep '^pair' | sort >want
	[ -s want ]
	ps-tick --pair "$function" --select "$RESOLVED" | ps-tick --pair "$function" --format tsv | grep '^pair' | sort | diff - want
}
