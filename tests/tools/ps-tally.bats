#!/usr/bin/env bats
# ps-tally: the overview and each thread's tables.

load ../support/common
load ../support/tables

setup() {
	common_setup
	game >game.resolved
}

@test "each table holds the counts and times worked out by hand" {
	run -0 rows ps-tally game.resolved
	[ "${lines[0]}" = '#tid|table|samples|percent|ms|ms_per_frame|name' ]
	run -0 grep '^36|' <<<"$output"
	output_is <<-'END'
		36|summary|101|100.00|404.00|16.16|samples
		36|summary|51|50.50|204.00|8.16|outside
		36|summary|76|75.25|304.00|12.16|with-caller
		36|summary|25|24.75|100.00|4.00|broken
		36|summary|202|-|-|-|dropped
		36|self|51|50.50|204.00|8.16|[outside game code]
		36|self|50|49.50|200.00|8.00|Physics (0x403000)
		36|inclusive|76|75.25|304.00|12.16|main (0x401000)
		36|inclusive|50|49.50|200.00|8.00|Physics (0x403000)
		36|inclusive|26|25.74|104.00|4.16|Render (0x402000)
		36|inclusive|25|24.75|100.00|4.00|Solve (0x404000)
		36|called-out|26|25.74|104.00|4.16|Render (0x402000)
		36|called-out|25|24.75|100.00|4.00|[no game caller found]
		36|module|51|50.50|204.00|8.16|[ntdll.dll]
	END
}

@test "the main thread comes first, then the busiest; equal rows go by name in bytes" {
	[ "$(ps-tally --format tsv game.resolved | cut -f1 | uniq | xargs)" = '#tid 36 40 44' ]
	{ sample 0 1 m b && sample 1 1 m a && sample 2 1 m B; } >ties
	[ "$(ps-tally --format tsv ties | awk -F'\t' '$2 == "self" { print $7 }' | xargs)" = 'B a b' ]
}

@test "the overview names the program, the span and where each thread started" {
	run -0 ps-tally game.resolved
	has_line 'Program  sha256 abc123'
	has_line 'Build    retail, code version 1.2, layout gold'
	has_line 'Image    my dump.exe, id dump'
	has_line 'Ticks    101 (0 to 100) in 0.40 s, at 250 Hz; asked for 250 Hz'
	has_line 'Frames   25 (0 to 25), 16.16 ms each'
	has_line '      36      101     50.50    24.75  0x00900000, main'
	has_line '      40      101     87.13     0.00  Stream (0x405000)'
	has_line '      44        3      0.00     0.00  kernel32.dll+0x1234, exited by tick 3'
}

@test "text shows 12 rows and counts the rest; TSV shows all unless --top is given" {
	for tick in {0..34}; do sample "$tick" 1 m "FUN_004010$((tick + 10))"; done >many
	run -0 ps-tally many
	[ "$(grep -c FUN_ <<<"$output")" -eq 24 ]
	[ "$(grep -c '\.\.\. and 23 more' <<<"$output")" -eq 2 ]
	[ "$(ps-tally --format tsv many | grep -c FUN_)" -eq 70 ]
	[ "$(ps-tally --format tsv --top 3 many | grep -c FUN_)" -eq 6 ]
}

@test "--merge-threads sums the threads" {
	run -0 rows ps-tally --merge-threads game.resolved
	has_line '-|summary|205|100.00|820.00|32.80|samples'
	has_line '-|self|139|67.80|556.00|22.24|[outside game code]'
	[ "$(cut -d'|' -f1 <<<"$output" | uniq | xargs)" = '#tid -' ]
}

@test "JSON has the rows of the TSV, null for a dash, and the overview" {
	ps-tally --format json game.resolved >tally.json
	jq -r '.rows[] | [.tid, .table, .samples, .name] | @tsv' tally.json |
		diff - <(ps-tally --format tsv game.resolved | grep -v '^#' | cut -f1-3,7)
	jq -e '.rows[4] | .name == "dropped" and .percent == null' tally.json
	jq -e '.overview | .ticks == 101 and .frames == 25 and .ms_per_frame == 16.16' tally.json
	jq -e '.overview | .threads[0].main and .threads[2].exit_tick == 3' tally.json
	jq -e '.overview.captures[0].images[0].path == "my dump.exe"' tally.json
}

@test "a name of any bytes is valid in JSON, harmless in text, and whole with --show-all" {
	long=$(printf 'x%.0s' {1..500})
	{ printf '#thread tid=1 name=%%1b[2J\n' && sample 0 1 m $'"q\\\xff\e[31m'"$long"; } >odd
	ps-tally --format json odd | iconv -f UTF-8 -t UTF-8 >odd.json
	jq -e --arg long "$long" '.rows[-1].name == "\"q\\\ufffd?[31m" + $long' odd.json
	run -0 ps-tally --show-all odd
	[[ $output != *$'\e'* && $output == *"$long"* ]]
}

@test "counts are exact past 2^53" {
	{ sample 0 1 m f && echo '#span ticks=18446744073709551615 us=1 frames=1'; } >huge
	ps-tally --format json huge | grep '"ticks": 18446744073709551615,'
}

@test "joined captures add up, each at its own rate" {
	awk -F'\t' -v OFS='\t' '!/^#/ { $2 *= 3 } $10 !~ /Render/ || $1 == 0 || $1 == 100' game.resolved >slow
	run -0 rows ps-tally game.resolved slow 2>/dev/null
	# 26 samples of 4 ms and 2 of 12 ms, over 50 frames.
	has_line '36|called-out|28|15.73|128.00|2.56|Render (0x402000)'
	run -0 ps-tally game.resolved game.resolved
	has_line '== Capture 2 of 2'
	has_line 'Frames   50, 16.16 ms each'
}

@test "captures joined without their # lines have no ms per frame, and say why" {
	grep -hv '^#' game.resolved game.resolved >merged
	run -0 --separate-stderr rows ps-tally merged
	has_line '36|summary|202|100.00|808.00|-|samples'
	warned 'more samples than there are ticks'
}

@test "a frame that is unknown or never advances gives no ms per frame" {
	for frame in - 7; do
		awk -F'\t' -v OFS='\t' -v frame="$frame" '!/^#/ { $3 = frame } 1' game.resolved >still
		run -0 rows ps-tally still
		has_line '36|summary|101|100.00|404.00|-|samples'
		run -0 rows ps-tally still game.resolved
		has_line '36|summary|202|100.00|808.00|-|samples'
	done
}

@test "gaps in the ticks are reported: in the text, or beside the TSV" {
	grep Render game.resolved >gaps
	run -0 --separate-stderr ps-tally gaps
	[[ $output == *'26 of 101 ticks are present'* ]]
	was_quiet
	run -0 --separate-stderr rows ps-tally gaps
	has_line '36|summary|26|100.00|104.00|4.16|samples'
	warned '26 of 101 ticks are present'
}

@test "the last #span replaces the span" {
	{ echo '#span ticks=1 us=1 frames=1' && grep Render game.resolved; } >selected
	echo '#span ticks=26 us=52000 frames=2' >>selected
	run -0 --separate-stderr rows ps-tally selected
	has_line '36|summary|26|100.00|52.00|26.00|samples'
	was_quiet
}

@test "without the main thread the span is that of all threads" {
	awk -F'\t' '$4 != 36' game.resolved >others
	run -0 --separate-stderr rows ps-tally others
	has_line '44|summary|3|100.00|12.00|0.48|samples'
	was_quiet
}

@test "counts stay whole when there are more stacks than the cache holds" {
	awk -v OFS='\t' 'BEGIN {
		root = sprintf("%0300d", 0)
		for (i = 0; i < 60000; i++)
			print i, i * 1000, i, 1, "m", "0x00401000", "-", "-", 0, root ";a" i % 250 ";b" int(i / 250)
	}' >wide
	run -0 rows ps-tally wide
	[ "$(grep -c '^1|inclusive|240|.*|a' <<<"$output")" -eq 250 ]
	[ "$(grep -c '^1|self|250|.*|b' <<<"$output")" -eq 240 ]
}

@test "an empty stream is valid, and is said to be empty" {
	run -0 --separate-stderr ps-tally /dev/null
	[ -z "$output" ]
	warned 'ps-tally: no samples'
	ps-tally --format json /dev/null | jq -e '.rows == [] and .overview.samples == 0'
}

@test "a damaged line fails, after the tables of the lines before it" {
	{ cat game.resolved && echo nonsense; } >damaged
	run -1 --separate-stderr rows ps-tally damaged
	has_line '36|summary|101|100.00|404.00|16.16|samples'
	warned 'damaged:217:'
}

@test "raw lines, too many threads or captures, a bad option and a full disk each get a message" {
	ps-decode "$EXAMPLE/lantern.samples" >raw
	run -1 --separate-stderr ps-tally raw
	warned 'ps-resolve'
	seq 0 65536 | sed 's/^/#thread tid=/' >crowd
	run -1 --separate-stderr ps-tally crowd
	warned 'more threads than the limit of 65536'
	seq 100001 | sed 's/.*/#capture/' >crowd
	run -1 --separate-stderr ps-tally crowd
	warned 'more captures than the limit of 100000'
	run -2 --separate-stderr ps-tally --format xml game.resolved
	warned 'text|tsv|json'
	run -1 --separate-stderr bash -o pipefail -c 'ps-tally game.resolved >/dev/full'
	warned 'stdout'
}

# The game, with each sample outside the program marked as waiting.
waits() {
	awk -F'\t' -v OFS='\t' '$5 ~ /o/ { $5 = $5 "w" } 1' game.resolved
}

@test "--running leaves out waiting samples, and each that remains stands for as much time as before" {
	waits >waits.resolved
	run -0 --separate-stderr rows ps-tally --running waits.resolved
	was_quiet
	has_line '36|summary|50|100.00|200.00|8.00|samples'
	has_line '36|inclusive|25|50.00|100.00|4.00|Solve (0x404000)'
	has_line '40|self|13|100.00|52.00|2.08|Compress (0x406000)'
	[[ $output != *ntdll* ]]
	run -0 ps-tally --running waits.resolved
	has_line '88 waiting samples left out, 87.1% of all'
	has_line '      40      101     87.13     0.00  87.13  Stream (0x405000)'
	ps-tally --format json waits.resolved | jq -e '[.overview.threads[].waiting] == [51, 88, 0]'
}

@test "--running shows a thread that always waits, with no tables" {
	{ sample 0 1 mw a && sample 1 1 mw a; } >asleep
	run -0 ps-tally --running asleep
	has_line '2 waiting samples left out, 100.0% of all'
	[[ $output != *Self* ]]
	run -0 rows ps-tally --running --merge-threads asleep
	has_line '-|summary|0|0.00|0.00|-|samples'
}

@test "--running says when the stream marks no sample as waiting" {
	run -0 --separate-stderr ps-tally --running game.resolved
	warned 'marks no sample as waiting'
	ps-tally game.resolved | output_is
}

@test "--by address ranks instruction pointers as self, and every address once a sample as inclusive" {
	sites >sites.resolved
	rows ps-tally --by address sites.resolved >table
	awk -F'|' 'NR > 1 && $2 != "summary" && ($1 == 1 || $2 == "self") { print $2, $3, $7 }' table >picked
	run -0 cat picked
	output_is <<-'END'
		self 2 Draw+0x10 (0x402010)
		self 1 Draw-0x10 (0x401ff0)
		self 1 ntdll.dll+0xc51c (NtWait)
		inclusive 3 main+0x5 (0x401005)
		inclusive 2 Draw+0x10 (0x402010)
		inclusive 1 Draw+0x20 (0x402020)
		inclusive 1 Draw+0x30 (0x402030)
		inclusive 1 Draw-0x10 (0x401ff0)
		inclusive 1 FUN_00403000+0x8 (0x403008)
		inclusive 1 main+0x25 (0x401025)
		inclusive 1 ntdll.dll+0xc51c (NtWait)
		called-out 1 Draw+0x30 (0x402030)
		module 1 [ntdll.dll]
		self 1 0x00990000
	END
}

@test "--by address counts a line by function when its words do not fit its stack" {
	run -0 rows ps-tally --by address game.resolved
	has_line '36|self|50|49.50|200.00|8.00|Physics (0x403000)'
}

# Ticks 0 to 9 with no frame counter, of which 4 and 5 were dropped. Thread 2 starts at tick 6, and is renamed.
recorded() {
	printf '%s\n' '#profstream 1' '#capture main=1 period_us=4000' '#thread tid=1'
	for tick in 0 1 2 3 6 7 8 9; do
		((tick != 6)) || echo '#thread tid=2 name=game'
		((tick != 7)) || echo '#thread tid=2 name=audio%20mixer'
		sample "$tick" 1 m a
		((tick < 6)) || sample "$tick" 2 w b
	done | awk -F'\t' -v OFS='\t' 'NF > 1 { $3 = "-" } 1'
	echo '#recorded ticks=10 us=40000 kept=12 dropped=2 threads_seen=2 threads_present=3' \
		'held_us=500 longest_hold_us=70 clamped=hz'
}

@test "the overview gives the recorder's account, in text and JSON" {
	recorded >live
	run -0 ps-tally live
	has_line 'Recorded 10 ticks, after clamping hz'
	[[ $output == *'use ps-record --frame-call or ps-frames --boundary'* ]]
	grep -v '^9' live | ps-tally | grep -Fx 'Recorded 10 ticks in 0.04 s, at 250.0 Hz, after clamping hz'
	has_line 'Fidelity 85.7%: 12 samples kept, 2 dropped'
	has_line 'Coverage 66.7%: 2 of 3 threads seen'
	has_line 'Overhead 1.25%: threads held for 0.5 ms in all, longest hold 70 us'
	ps-tally --format json live | jq -e '.overview.captures[0].recorded == {ticks: 10, seconds: 0.04,
		rate_hz: 250, kept: 12, dropped: 2, fidelity_percent: 85.71, threads_seen: 2, threads_present: 3,
		coverage_percent: 66.67, held_us: 500, overhead_percent: 1.25, longest_hold_us: 70, clamped: "hz"}'
	ps-tally --format json game.resolved | jq -e '.overview.captures[0].recorded == null'
}

@test "an account that lacks a figure claims nothing that needs it" {
	{ sample 0 1 m a && echo '#recorded ticks=1 kept=1 held_us=500'; } >partial
	run -0 ps-tally partial
	has_line 'Recorded 1 tick'
	has_line 'Overhead threads held for 0.5 ms in all'
	[[ $output != *Fidelity* && $output != *Coverage* ]]
	sed 's/held_us=500/& us=10000 cost_us=700/' partial | ps-tally | grep -F 'Overhead 7.00%'
}

@test "a late thread has its last name and its own time, and dropped ticks are in no row" {
	recorded >live
	run -0 ps-tally --show-all live
	has_line '== Thread 2 "audio mixer"'
	[[ $output == *'8 of 10 ticks are present'* ]]
	run -0 --separate-stderr rows ps-tally live
	has_line '1|self|8|100.00|29.09|-|a'
	has_line '2|self|4|100.00|14.54|-|b'
}

@test "captures that were joined without their # lines get no time per frame" {
	grep -v '^#' game.resolved >bare
	run -0 ps-tally <(cat bare bare)
	has_line 'Frames   25 (0 to 25)'
}

@test "each thread's stacks are shared out as proved by rule, searched or broken" {
	printf '%s\t0\t-\t1\t%s\t0x00401000\t-\t-\t0\tf (0x401000)\n' 1 mu 2 mu 3 mu 4 mu 5 m 6 mg 7 mg 8 mbg >stream
	run -0 ps-tally stream
	has_line 'Stacks: 50.0% proved by rule, 37.5% searched (25.0% close guesses), 12.5% broken'
	[ "$(ps-tally --format json stream | jq -c '.overview.threads[0] | [.by_rule, .searched, .broken]')" = '[4,3,1]' ]
}
