#!/usr/bin/env bats
# ps-diff: matching two streams, and telling change from noise.

load ../support/common
load ../support/tables

setup() {
	common_setup
	game >game.resolved
}

# resolved FOLDER [OPTION]...
resolved() {
	local name=$1/${1##*/}
	ps-decode "$name.samples" | ps-resolve --image "$name.exe" --exports "$1/exports" "${@:2}"
}

# slow_down NAME PERIOD_US: every fifth tick in which the main thread is running that function comes twice.
slow_down() {
	awk -F'\t' -v OFS='\t' -v name="$1 (" -v period="$2" '
		function flush(  i, copy) {
			for (copy = 0; copy <= repeats; copy++) {
				added += copy
				for (i = 0; i < count; i++) print tick + added, times[i] + added * period, rests[i]
			}
			count = repeats = 0
		}
		BEGIN { count = 0 }
		/^#/ { print; next }
		$1 != tick { flush(); tick = $1 }
		{
			depth = split($10, frames, ";")
			if ($5 ~ /m/ && index(frames[depth], name) == 1 && ++seen % 5 == 0) repeats = 1
			times[count] = $2
			rests[count++] = substr($0, length($1 $2) + 3)
		}
		END { flush() }'
}

# frames COUNT STEP AWK: one thread at a tick every STEP ms. The awk code sets a and b, a frame's ms in A and B.
frames() {
	awk -v OFS='\t' -v count="$1" -v step="$2" 'BEGIN {
		for (frame = 0; frame < count; frame++) {
			'"$3"'
			for (ms = 0; ms < a + b; ms += step)
				print tick + 0, tick++ * step * 1000, frame, 1, "m", "0x00401000", "-", "-", 0, ms < a ? "A (0x1000)" : "B (0x2000)"
		}
	}'
}

# figure COLUMN TABLE FUNCTION: that figure of the first thread, from the JSON on standard input.
figure() {
	jq -r --arg table "$2" --arg name "$3" "first(.rows[] | select(.table == \$table and .name == \$name)).$1"
}

real_changes() {
	ps-diff --format json "$@" | jq '[.rows[] | select(.verdict != "noise")] | length'
}

# Prints the distinct changes. For two streams that match in full, that is 0.00 alone.
changes() {
	ps-diff --format tsv "$@" | sed 1d | cut -f8 | sort -u
}

@test "costs are ms per frame, at any rate and length" {
	frames 2000 2 'a = 4; b = 6' >before
	frames 3000 1 'a = 5; b = 6' >after
	run -0 rows ps-diff before after
	[ "${lines[0]}" = '#tid_before|tid_after|table|samples_before|samples_after|before|after|change|percent|noise|unit|verdict|name' ]
	[[ ${lines[1]} == '1|1|self|4000|15000|4.00|5.00|1.00|2'[45].*'|ms_per_frame|more|A (0x1000)' ]]
	[[ ${lines[2]} == '1|1|self|6000|18000|6.00|6.00|0.00|'*'|noise|B (0x2000)' ]]
	run -0 ps-diff after before
	has_line 'Result   2 changes beyond noise, led by -1.00 self in A (0x1000)'
}

@test "without frames on one side, costs are shares of time" {
	frames 100 1 'a = 4; b = 6' >before
	frames 200 1 'a = 5; b = 5' | awk -F'\t' -v OFS='\t' '{ $3 = "-" } 1' >after
	run -0 --separate-stderr rows ps-diff before after
	warned 'after has no frame count'
	[[ ${lines[1]} == *'|40.00|50.00|10.00|25.00|'*'|percent_of_time|more|A (0x1000)' ]]
}

@test "the margin is Student's t times the standard error, corrected for four rows of equal weight" {
	# 32 stretches of 256 ticks, half of them in A: each side has a variance of 2048 in 8192 ticks. With 62 degrees
	# of freedom, t for 0.05 / 4 is 2.573, and 2.573 * sqrt(2 * 2048) / 8192 is 2.01%.
	frames 4096 1 'a = b = 1' | awk -F'\t' -v OFS='\t' '{ $3 = "-" } 1' >even
	[ "$(ps-diff --format json even even | figure 'noise * 100' self 'A (0x1000)' | xargs printf %.0f)" = 201 ]
}

@test "a few long frames are noise, though as many independent samples would not be" {
	frames 500 1 'a = frame == 100 ? 300 : 2; b = 8' >before
	frames 500 1 'a = frame % 160 == 100 ? 300 : 2; b = 8' >bursts
	frames 500 1 'a = frame % 5 ? 3 : 4; b = 8' >steady
	frames 500 1 'a = 2; b = 8' >calm
	[ "$(ps-diff --format json before bursts | figure verdict self 'A (0x1000)')" = noise ]
	[ "$(ps-diff --format json calm steady | figure verdict self 'A (0x1000)')" = more ]
}

@test "a capture against itself shows no change, from a file or a pipe" {
	resolved "$EXAMPLE" >lantern
	cp lantern copy
	[ "$(changes lantern - <copy)" = 0.00 ]
	run -0 ps-diff - lantern <copy
	has_line 'Result   no change beyond sampling noise'
}

@test "the example's halves differ only by noise, and a planted regression comes first" {
	resolved "$EXAMPLE" >lantern
	awk -F'\t' '/^#/ || $3 >= 60 && $3 < 180' lantern >first
	awk -F'\t' '/^#/ || $3 >= 180' lantern >second
	[ "$(real_changes first second)" -eq 0 ]
	hottest=$(ps-tally --format json lantern | jq -r 'first(.rows[] | select(.table == "self").name | select(endswith(")")))')
	slow_down "${hottest% (*}" 4000 <lantern >slower
	ps-diff --format json lantern slower | jq -e --arg name "$hottest" '.rows[0] | .name == $name and .percent > 15 and .percent < 21'
}

@test "ledger's halves show next to no change, and a planted regression comes first, beyond noise" {
	need_shared
	resolved "$SHARED/corpus/ledger" >ledger
	awk -F'\t' '/^#/ || $1 < 2973' ledger >first
	awk -F'\t' '/^#/ || $1 >= 2973' ledger >second
	[ "$(real_changes first second)" -le 2 ]
	slow_down sqlite3VdbeExec 2019 <ledger >slower
	ps-diff --format json ledger slower |
		jq -e '.rows[0] | (.name | startswith("sqlite3VdbeExec ")) and .verdict == "more" and (.percent | round) == 20'
}

@test "threads are paired whatever their ids, with or without the # lines" {
	awk -F'\t' -v OFS='\t' '!/^#/ { $4 = 100 - $4; print }' game.resolved >renumbered
	[ "$(changes game.resolved renumbered)" = 0.00 ]
	[ "$(ps-diff --format tsv game.resolved renumbered | sed 1d | cut -f1,2 | uniq | xargs)" = '36 64 40 60 44 56' ]
	[ "$(ps-diff --merge-threads --format tsv game.resolved renumbered | sed 1d | cut -f1,2 | uniq | xargs)" = '- -' ]
}

@test "in one build, a renamed function is still itself" {
	sed 's/FUN_00407000/Load (0x407000)/; s/Solve/Relax/' game.resolved >renamed
	[ "$(changes game.resolved renamed)" = 0.00 ]
}

@test "across builds, unique names pair functions, and FUN_ names do not" {
	sed 's/0x40/0x50/g' game.resolved >moved
	run -0 rows ps-diff game.resolved moved
	[ "$(awk -F'|' 'NR > 1 && $8 != "0.00" { print $13 }' <<<"$output" | sort -u | paste -sd,)" = \
		'FUN_00407000 [only after],FUN_00407000 [only before]' ]
	sed 's/Solve/Physics/' moved >twins
	[ "$(ps-diff --format json game.resolved twins | figure before self 'Physics (0x403000) [only before]')" = 8 ]
}

@test "translations pair functions that have no names, in either direction" {
	sed 's/id=dump/id=v2/' game.resolved | sed -E 's/[A-Za-z]+ \(0x40(....)\)|FUN_0040(....)/FUN_0050\1\2/g' >v2
	sed -E 's/\(0x40(....)\)|FUN_0040(....)/& [v2 0x0050\1\2]/g' game.resolved >v1
	[ "$(changes v1 v2)" = 0.00 ]
	[ "$(changes v2 v1)" = 0.00 ]
	run -0 --separate-stderr ps-diff game.resolved v2
	warned 'no function of one stream was found in the other'
}

@test "translations to another build are not mistaken for addresses of this one" {
	resolved "$EXAMPLE" >plain
	resolved "$EXAMPLE" --also lantern-v2 >translated
	[ "$(changes translated plain)" = 0.00 ]
}

@test "--folded against itself is ps-fold with each count twice" {
	ps-diff --folded game.resolved game.resolved | diff - <(ps-fold game.resolved | awk '{ print $0, $NF }')
}

@test "--folded scales the earlier stream, and flamegraph.pl colours what grew" {
	frames 1001 2 'a = 4; b = 6' >before
	frames 2001 1 'a = 6; b = 4' >after
	ps-diff --folded before after >folded
	# The earlier 4 and 6 ms a frame, over 2,000 frames at 1 ms a sample.
	[ "$(awk '{ printf "%.0f %s ", $(NF - 1) / 100, $NF }' folded)" = '80 12006 120 8004 ' ]
	PATH=$PATH:/usr/share/perl5/Devel/NYTProf
	flamegraph=$(type -P flamegraph.pl) || skip "flamegraph.pl is not installed"
	perl "$flamegraph" folded >diff.svg 2>complaints
	[ ! -s complaints ]
	grep -qE '<title>A \(0x1000\) \(12,006 samples, 60.00%; \+(19|20)\.' diff.svg
	grep -qE '<title>B \(0x2000\) \(8,004 samples, 40.00%; -(19|20)\.' diff.svg
}

@test "it needs two streams with samples, and reads standard input once" {
	run -2 ps-diff game.resolved
	run -2 ps-diff - -
	run -2 ps-diff --folded --top 3 game.resolved game.resolved
	fails_with '/dev/null: no samples to compare' ps-diff game.resolved /dev/null
	fails_with 'missing' ps-diff missing game.resolved
}

@test "a small fall has the same sign in ms and in percent" {
	frames 10 1 'a = 300; b = 1' >before
	frames 10 1 'a = 299; b = 1' >after
	ps-diff before after | grep -E -- '-1\.[0-9]+ +-0%'
}
