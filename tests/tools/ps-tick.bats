#!/usr/bin/env bats
# ps-tick: what the other threads did at the same tick.

load ../support/common
load ../support/tables

setup() {
	common_setup
	game >game.resolved
}

# The subjects of the pair view, with their ticks.
pairs() {
	rows ps-tick "$@" | grep '^pair' | cut -d'|' -f2,6 | uniq
}

@test "the outside view holds the states worked out by hand" {
	run -0 --separate-stderr rows ps-tick game.resolved
	output_is <<-'END'
		#view|subject_ticks|tid|seen|ticks|subject|state
		outside|26|40|26|13|Render (0x402000)|Compress (0x406000)
		outside|26|40|26|13|Render (0x402000)|[kernel32.dll] from Stream (0x405000)
		outside|26|44|1|1|Render (0x402000)|FUN_00407000
		outside|25|40|25|25|[no game caller found]|[kernel32.dll] from Stream (0x405000)
		outside|25|44|0|0|[no game caller found]|-
	END
	was_quiet
}

@test "text gives shares, names a thread never seen, and counts what --top left out" {
	run -0 ps-tick game.resolved
	has_line '== 26 ticks (25.7%): the main thread called out from Render (0x402000)'
	has_line '     13    50.00  Compress (0x406000)'
	[[ $output == *'thread 44, started at kernel32.dll+0x1234: never seen'* ]]
	run -0 ps-tick --top 1 game.resolved
	[[ $output == *'... and 1 more (see'* && $output == *'... and 1 more function '* ]]
	[[ $output != *'no game caller found'* ]]
}

@test "JSON has the rows of the TSV" {
	ps-tick --pair Physics --format json game.resolved | jq -r '.rows[] | map(. // "-") | @tsv' >from_json
	grep -P '^pair\t50\t40\t.*\tPhysics ' from_json
	ps-tick --pair Physics --format tsv game.resolved | grep -v '^#' | diff from_json -
}

@test "a pair is a name, a label or any address inside, and counts once a tick" {
	for function in Physics 'Physics (0x403000)' 0x403000 0X4030FF; do
		[ "$(pairs --pair "$function" game.resolved)" = '50|Physics (0x403000)' ]
	done
	[ "$(pairs --pair Render --pair Solve --pair 0x402001 game.resolved | xargs)" = \
		'26|Render (0x402000) 25|Solve (0x404000)' ]
}

@test "a pair may leave out a label's module or translation" {
	{ sample 0 1 m 'e.dll!Draw (0x10) [v2 0x00000020]' && sample 1 1 mo 'FUN_00000030 [v2 -];[n.dll!Wait]'; } >labels
	for function in Draw 'e.dll!Draw' 'e.dll!Draw (0x10)' 0x10; do
		[ "$(pairs --pair "$function" labels)" = '1|e.dll!Draw (0x10) [v2 0x00000020]' ]
	done
	[ "$(pairs --pair FUN_00000030 labels)" = '1|FUN_00000030 [v2 -]' ]
	[ "$(pairs --pair Wait labels)" = '1|[n.dll!Wait]' ]
	run -1 ps-tick --pair 0x20 labels
}

@test "part of a name, or an address past the end, is not found; the rest is still printed" {
	for function in Phys 0x403100; do
		run -1 --separate-stderr rows ps-tick --pair "$function" --pair Render game.resolved
		warned "'$function' was not found"
		has_line 'pair|26|44|1|1|Render (0x402000)|FUN_00407000'
	done
}

@test "without #function an address matches only a start" {
	grep -v '^#' game.resolved >bare
	[ "$(pairs --pair 0x403000 bare)" = '50|Physics (0x403000)' ]
	run -1 --separate-stderr ps-tick --pair 0x403001 bare
	warned "must be a function's start"
}

@test "a function of another thread has 0 ticks, with or without # lines" {
	[ "$(pairs --pair Compress game.resolved)" = '0|Compress (0x406000)' ]
	[ "$(grep -v '^#' game.resolved | pairs --pair Compress)" = '0|Compress (0x406000)' ]
}

@test "an ambiguous name lists its matches" {
	sed 's/Solve/Render/' game.resolved >twins
	run -1 --separate-stderr rows ps-tick --pair Render twins
	warned 'Render (0x402000); Render (0x404000)'
	[[ $output != *pair\|* ]]
	run -1 ps-tick --pair Render --select twins
}

@test "--main takes another thread as the subject" {
	run -0 rows ps-tick --main 40 --pair Compress game.resolved
	has_line 'pair|13|36|13|13|Compress (0x406000)|[ntdll.dll!NtWait] from Render (0x402000)'
	has_line 'outside|88|36|88|25|Stream (0x405000)|[ntdll.dll] from no game caller'
	run -1 --separate-stderr ps-tick --main 41 game.resolved
	warned 'thread 41 has no samples'
}

@test "with one thread there is no outside view, and a pair has no tid" {
	{ echo '#thread tid=1' && sample 0 1 mo 'f (0x10);[a.dll]'; } >alone
	run -0 --separate-stderr rows ps-tick --pair f alone
	[ "${lines[*]:1}" = 'pair|1|-|0|0|f (0x10)|-' ]
	was_quiet
}

@test "--select passes on whole ticks and every note, in order, and then their span" {
	ps-tick --pair Render --select game.resolved >selected
	{ awk -F'\t' '/^#/ || $1 % 4 == 0' game.resolved && echo '#span ticks=26 us=104000 frames=26'; } | diff - selected
	run -0 --separate-stderr rows ps-tally selected
	has_line '36|summary|26|100.00|104.00|4.00|samples'
	was_quiet
}

@test "--select takes any of several pairs, keeps extra fields, and can follow itself" {
	sed '/^#/!s/$/\textra/' game.resolved | ps-tick --pair Render --pair Physics --select >selected
	[ "$(grep -c 'extra$' selected)" -eq $((76 * 2 + 3)) ]
	[ "$(ps-tick --pair Physics --select selected | grep '^#span')" = '#span ticks=50 us=200000 frames=25' ]
}

@test "joined captures keep their ticks apart, and each gets its own span" {
	{ echo '#profstream 1' && sample 0 1 mo '[a.dll]' && echo '#profstream 1' && sample 0 2 - f; } >joined
	run -0 rows ps-tick joined
	has_line 'outside|1|2|0|0|[no game caller found]|-'
	[ "$(ps-tick --pair Render --select game.resolved game.resolved | grep -c '^#span ticks=26 ')" -eq 2 ]
}

@test "a filter that took threads away is warned of" {
	for filter in 'Render' '^#\|Render' 'main\|Compress'; do
		grep "$filter" game.resolved >filtered
		run -0 --separate-stderr ps-tick filtered
		warned 'other threads'
	done
	grep Stream game.resolved >filtered
	run -0 --separate-stderr ps-tick filtered
	warned 'the main thread has no samples'
}

@test "a filter that keeps whole ticks is not warned of" {
	awk -F'\t' '/^#/ || $1 % 3 == 0' game.resolved >thinned
	run -0 --separate-stderr ps-tick thinned
	[[ $output == *'called out from Render'* ]]
	was_quiet
}

@test "a thread id that comes back after an exit is no sign of a filter" {
	{ cat game.resolved && sample 100 44 - FUN_00407000; } >reused
	run -0 --separate-stderr ps-tick reused
	[[ $output == *'called out from Render'* ]]
	was_quiet
}

@test "ticks out of order, or mixed together, are warned of" {
	sort -s -k4,4 game.resolved >by_thread
	run -0 --separate-stderr ps-tick by_thread
	warned 'out of order'
	grep -hv '^#' game.resolved game.resolved | sort -s -n -k1,1 >mixed
	run -0 --separate-stderr ps-tick mixed
	warned 'several samples in one tick'
}

@test "an empty stream is valid, and --select needs a pair and takes no format" {
	run -0 --separate-stderr ps-tick --pair Render /dev/null
	[ -z "$output" ]
	warned 'no samples'
	run -2 ps-tick --select game.resolved
	run -2 ps-tick --select --pair Render --format tsv game.resolved
}
