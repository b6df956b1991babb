#!/usr/bin/env bats
# What text reports share: their width, short names, trimmed stacks and folded threads.
# shellcheck disable=SC2086 # a view is a tool with its options

load ../support/common
load ../support/tables

# process ENGINE_HASH SHIFT MIX_TICKS: a stream as from ps-resolve -a, of 400 frames of ten ticks.
# The engine's functions lie SHIFT bytes further on, and one has the address of the exe's unnamed function.
#   thread 1, the main one: a long template, an unnamed function, and a Sleep below a module without a file
#   thread 2: in the engine's Mix for MIX_TICKS of each frame, and otherwise asleep
#   threads 3 and 4: always asleep
process() {
	cat <<-END
		#profstream 1
		#image module=game.exe sha256=$(printf '%064d' 1) base=0x0
		#image module=engine.dll sha256=$(printf '%064d' "$1") base=0x0
	END
	awk -v OFS='\t' -v shift="$2" -v mix="$3" '
		function put(tid, flags, stack,  words, depth, parts) {
			stack = "ntdll.dll!call_thread_func (0x7000);kernel32.dll!BaseThreadInitThunk (0x7100);" stack
			words = "7010"
			for (depth = split(stack, parts, ";"); depth > 2; depth--) words = words ",7010"
			print tick, tick * 1000, int(tick / 10), tid, flags, "0x00002004", "-", words, 0, stack
		}
		BEGIN {
			for (i = 0; i < 12; i++) arguments = arguments "std::vector<Größe>, "
			long = "World::step<" arguments "int>(float) (0x1200)"
			sleep = ";kernel32.dll!Sleep (0x7200);ntdll.dll!NtDelayExecution (0x7300)"
			audio = sprintf("engine.dll!Audio (0x%x)", 4096 + shift)
			for (tick = 0; tick < 4000; tick++) {
				if (tick % 10 < 5) put(1, "m", "main (0x1000);" long)
				else if (tick % 10 < 7) put(1, "m", "main (0x1000);FUN_00002000")
				else put(1, "mw", "main (0x1000);[lost.dll];Present (0x1100)" sleep)
				if (tick % 10 < mix) put(2, "-", audio sprintf(";engine.dll!Mix (0x%x)", 8192 + shift))
				else put(2, "w", audio sleep)
				put(3, "w", "Timer (0x1300)" sleep)
				put(4, "w", "Watch (0x1400)" sleep)
			}
		}'
}

setup() {
	common_setup
	unset COLUMNS
	process 2 0 2 >stream
}

widest() {
	LC_ALL=C.UTF-8 wc -L <<<"${output?}"
}

@test "every view fits 80 columns or COLUMNS, and names the hot function on its first screen" {
	process 3 64 6 | sed 's/FUN_00002000$/&;Extra (0x1500)/' >after
	for view in ps-tally ps-calls 'ps-calls --exact' 'ps-tally --by address' 'ps-calls --last 40' ps-annotate \
		'ps-tick --pair 0x1200' 'ps-diff after' ps-frames; do
		run -0 --separate-stderr $view stream
		[[ $(widest) -gt 30 && $(widest) -le 80 ]]
	done
	for view in ps-tally ps-annotate; do
		"$view" stream 2>/dev/null | sed -n 1,10p | grep -E 'World::step<(\.\.\.|std::vector<\.\.\.>).*\(0x1200\)'
	done
	ps-calls stream | sed -n 1,10p | grep -F 'Present (0x1100)'
	COLUMNS=64 run -0 ps-tally --top 1 <(grep -v '^#' stream)
	[ "$(widest)" -le 64 ]
	COLUMNS=400 run -0 ps-tally stream
	[[ $output == *'std::vector<Größe>, int>(float) (0x1200)'* ]]
}

@test "text shows the API and its caller, and --show-all and TSV show every stack frame" {
	run -0 ps-tally stream
	grep -A 1 -E '^ +1200 +30.00 .* kernel32.dll!Sleep' <<<"$output" | grep -E ' 1200 .* from Present '
	for view in ps-tally ps-calls 'ps-calls --traces'; do
		$view stream >brief
		$view --show-all stream >all
		$view --format tsv stream >table
		grep -q Sleep brief
		run -1 grep -e NtDelay -e call_thread_func -e BaseThread brief
		grep -q NtDelay all
		grep -q call_thread_func all
		grep -q NtDelay table
		grep -q call_thread_func table
	done
	ps-calls --function NtDelayExecution stream | grep -F 'kernel32.dll!Sleep'
}

@test "threads that only idle share one line" {
	for view in ps-tally ps-calls 'ps-diff stream'; do
		$view stream >brief
		$view --show-all stream >all
		grep -Fx 'Idle     2 threads: 3, 4 (see --show-all)' brief
		run -1 grep -e Timer -e Watch brief
		run -1 grep '^Idle' all
	done
	ps-tally --show-all stream | grep -Fx '== Thread 4'
}

@test "ps-tick sees the main thread call out, folds idle threads, and puts --pair first" {
	run -0 ps-tick --pair NtDelayExecution stream
	[[ ${lines[2]} == '== 1200 ticks (30.0%): the main thread was in or under'* ]]
	has_line '== 1200 ticks (30.0%): the main thread called out from Present (0x1100)'
	has_line '   1200   100.00  kernel32.dll!Sleep (0x7200) from engine.dll!Audio (0x1000)'
	has_line 'Idle     2 threads: 3, 4 (see --show-all)'
}

@test "ps-tick shows a thread that seldom works, if it worked in the ticks in question" {
	awk -F'\t' -v OFS='\t' '!/^#/ && $1 < 10 { if ($4 == 1) $10 = "Stall (0x1700)"; if ($4 == 3) { $5 = "-"; $10 = "Unpack (0x1800)" } } 1' \
		stream >rare
	ps-tick --pair Stall rare | grep -Fx '     10   100.00  Unpack (0x1800)'
}

@test "ps-frames blames the program's function, not the system call below it" {
	# Frames 100 to 103 become one, which the main thread spends asleep.
	awk -F'\t' -v OFS='\t' '!/^#/ && $3 > 100 { $3 = $3 < 104 ? 100 : $3 - 3 }
		$3 == 100 && $4 == 1 { $10 = "main (0x1000);Load (0x1900);kernel32.dll!Sleep (0x7200);ntdll.dll!NtDelayExecution (0x7300)" } 1' \
		stream >stutter
	ps-frames stutter | sed -n 1,10p | grep -E '^ +100 .* 40.00 .*  Load \(0x1900\)$'
}

@test "callers without files are trimmed too, and a stream of one image is left whole" {
	sample 0 1 mo '[ntdll.dll];main (0x1000);[kernel32.dll];[ntdll.dll]' >lost
	ps-tally lost | grep -E ' 100.00 .*  from main '
	{ sample 0 1 mo '_start (0x10);main (0x20);[libc.so.6!read]' && sample 1 1 m '_start (0x10);operator!= (0x30)'; } >one
	ps-tally one | grep -E '^ +2 +100.00 .* _start '
}

@test "ps-diff counts idle threads, though they share a role" {
	sed 's/Watch (0x1400)/Timer (0x1300)/' stream >pool
	ps-diff pool pool | grep -Fx 'Idle     2 threads: 3, 4 (see --show-all)'
}

@test "ps-diff warns if only one stream was resolved with -a" {
	sample 0 1 m 'main (0x1000);ntdll.dll!NtDelayExecution (0x7300)' >all
	sample 0 1 mo 'main (0x1000);[ntdll.dll!NtDelayExecution]' >exe
	for streams in 'all exe' 'exe all' '--folded exe all'; do
		run -0 --separate-stderr ps-diff $streams
		[[ ${stderr?} == "ps-diff: exe lacks the system's functions that all has"* ]]
	done
	for name in all exe; do
		run -0 --separate-stderr ps-diff $name $name
		[ -z "$stderr" ]
	done
}

@test "ps-annotate does not count the system's code as the program's" {
	# Of 16,000 samples, 7 in 10 of the main thread's and 2 in 10 of the second's are not in Sleep.
	run -0 --separate-stderr ps-annotate stream
	has_line 'Samples  16000 in all threads: 3600 (22.50%) in the program, 12400 outside it'
}

@test "a thread that waits in two places is not idle" {
	awk -F'\t' '$4 == 3 && $1 % 10 == 0 { sub(/Timer/, "Load (0x1600);Timer") } 1' stream >loading
	ps-tally loading | grep -Fx 'Idle     1 thread: 4 (see --show-all)'
}

@test "ps-diff pairs each module by itself, and a rebuilt library's regression comes first" {
	process 3 64 6 >after
	run -0 ps-diff stream after
	[[ ${lines[0]} == 'Result '*'led by +4.0'?' self in engine.dll!Mix'* ]]
	grep -m 1 -E ' (more|less|noise)  ' <<<"$output" | grep -E ' 2.00 +6.0. +\+4.0. .*Mix \(0x2040\)$'
	run -0 rows ps-diff stream after
	[[ $output != *'[only'* ]]
	grep -E '^1\|1\|self\|800\|800\|.*\|FUN_00002000$' <<<"$output"
	# All threads start in ntdll, and are still told apart.
	[ "$(sed 1d <<<"$output" | cut -d'|' -f1,2 | uniq | xargs)" = '1|1 2|2 3|3 4|4' ]
}

@test "ps-diff pairs a library across versions, and a rebuilt exe leaves its libraries paired" {
	sed 's/engine.dll/libe.so.1.0/g; s/Mix (0x2000)/FUN_00002000/' stream >before
	sed 's/libe.so.1.0/libe.so.1.1/g; s/sha256=0*1 /sha256=ff /; s/\(main\|Present\|Timer\|Watch\) (0x1/\1 (0x9/g' before >after
	run -0 rows ps-diff before after
	grep -E '^2\|2\|self\|800\|800\|.*\|libe.so.1.1!FUN_00002000$' <<<"$output"
	grep -E '\|FUN_00002000 \[only after\]$' <<<"$output"
}

@test "a caller without a file has no offset in its module, and no code to annotate" {
	ps-calls --exact --format tsv stream | grep -F $'[lost.dll] (0x7010)\tPresent'
	run -0 --separate-stderr ps-annotate --format tsv stream
	[[ $output == *Present* && $output != *$'\t[lost.dll]\t'* && ${stderr?} != *lost.dll* ]]
}

@test "functions of two modules at one address stay apart" {
	process 2 0 2 | sed 's/Mix (0x2000)/FUN_00002000/' >twins
	fails_with 'is ambiguous' ps-calls --function 0x2000 twins
	[ "$(rows ps-calls --function FUN_00002000 twins | sed 1d)" = '800|5.00|main (0x1000)|FUN_00002000' ]
	[ "$(rows ps-calls --function 'engine.dll!FUN_00002000' twins | sed 1d | cut -d'|' -f3)" = 'engine.dll!Audio (0x1000)' ]
}
