#!/usr/bin/env bats
# ps-fold: folded stacks for flame graph tools.

load ../support/common
load ../support/tables

setup() {
	common_setup
	game >game.resolved
}

@test "threads come in report order, each with its stacks and their counts" {
	run -0 ps-fold game.resolved
	output_is <<-'END'
		thread 36;[ntdll.dll] 25
		thread 36;main (0x401000);Physics (0x403000) 25
		thread 36;main (0x401000);Physics (0x403000);Solve (0x404000);Physics (0x403000) 25
		thread 36;main (0x401000);Render (0x402000);[ntdll.dll!NtWait] 26
		thread 40;Stream (0x405000);Compress (0x406000) 13
		thread 40;Stream (0x405000);[kernel32.dll] 88
		thread 44;FUN_00407000 3
	END
}

@test "--sort count puts the hottest stack of any thread first, and equals in stack order" {
	run -0 ps-fold --sort count game.resolved
	output_is <<-'END'
		thread 40;Stream (0x405000);[kernel32.dll] 88
		thread 36;main (0x401000);Render (0x402000);[ntdll.dll!NtWait] 26
		thread 36;[ntdll.dll] 25
		thread 36;main (0x401000);Physics (0x403000) 25
		thread 36;main (0x401000);Physics (0x403000);Solve (0x404000);Physics (0x403000) 25
		thread 40;Stream (0x405000);Compress (0x406000) 13
		thread 44;FUN_00407000 3
	END
	ps-fold --sort stack game.resolved | cmp - <(ps-fold game.resolved)
}

@test "stacks are in byte order, also where one label starts another" {
	stacks=('a;z' 'a' 'a1' 'aB' 'a b;c' 'a;b;c' 'a;b' 'é' 'Z' 'a;;b' 'a;')
	for stack in "${stacks[@]}"; do sample 0 1 m "$stack"; done >prefixes
	ps-fold --merge-threads prefixes | sed 's/ 1$//' | diff - <(printf '%s\n' "${stacks[@]}" | LC_ALL=C sort)
}

@test "--merge-threads sums a stack over the threads" {
	{ sample 0 1 m 'a;b' && sample 0 2 o 'a;b' && sample 0 3 - a; } >alike
	run -0 ps-fold --merge-threads alike
	[ "$output" = $'a 1\na;b 2' ]
}

@test "control characters in a label do not reach the output" {
	{ sample 0 1 m $'a\eb' && sample 1 1 m $'a\ab'; } >odd
	run -0 ps-fold odd
	[ "$output" = 'thread 1;a?b 2' ]
}

@test "an empty stream folds to nothing, and says so" {
	run -0 --separate-stderr ps-fold /dev/null
	[ -z "$output" ]
	warned 'no samples'
}

@test "flamegraph.pl reads the output, and draws the same counts" {
	PATH=$PATH:/usr/share/perl5/Devel/NYTProf
	flamegraph=$(type -P flamegraph.pl) || skip "flamegraph.pl is not installed"
	ps-fold game.resolved | perl "$flamegraph" >game.svg 2>complaints
	[ ! -s complaints ]
	grep -qF '<title>all (205 samples' game.svg
	grep -qF '<title>thread 36 (101 samples' game.svg
	grep -qF '<title>Physics (0x403000) (50 samples' game.svg
}
