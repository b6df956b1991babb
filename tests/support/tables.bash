# A small resolved stream whose tables can be worked out by hand: `load ../support/tables`.

# sample TICK TID FLAGS STACK: one line, at 4,040 us a tick and four ticks a frame, with two words dropped.
sample() {
	printf '%s\t%s\t%s\t%s\t%s\t0x00401000\t-\t-\t2\t%s\n' "$1" "$(($1 * 4040))" "$(($1 / 4))" "$2" "$3" "$4"
}

# Ticks 0 to 100, so each sample stands for 4 ms of 25 frames.
#   thread 36, the main one, by tick mod 4: waits in Render; Physics under itself; Physics; outside, broken
#   thread 40: in Compress at every eighth tick, else waiting
#   thread 44: three samples, and then it exits
game() {
	cat <<-'END'
		#profstream 1
		#capture sha256=abc123 base=0x400000 period_us=4000 main=36
		#thread tid=44 start=0x7b001234
		#thread tid=40 start=0x405000 label=Stream (0x405000)
		#thread tid=36 start=0x900000
		#module base=0x7b000000 size=0x10000 name=kernel32.dll
		#image module=game.exe id=dump build=retail version=1.2 layout=gold path=my%20dump.exe
		#function start=0x402000 end=0x402080 label=Render (0x402000)
		#function start=0x403000 end=0x403100 label=Physics (0x403000)
		#function start=0x406000 end=0x406100 label=Compress (0x406000)
	END
	awk -v OFS='\t' '
		function put(tid, flags, stack) {
			print tick, tick * 4040, int(tick / 4), tid, flags, "0x00401000", "-", "-", 2, stack
		}
		BEGIN {
			physics = "main (0x401000);Physics (0x403000)"
			for (tick = 0; tick <= 100; tick++) {
				if (tick < 3) put(44, "-", "FUN_00407000")
				if (tick == 3) print "#exit tid=44 tick=3"
				if (tick % 4 == 0) put(36, "mo", "main (0x401000);Render (0x402000);[ntdll.dll!NtWait]")
				if (tick % 4 == 1) put(36, "m", physics ";Solve (0x404000);Physics (0x403000)")
				if (tick % 4 == 2) put(36, "m", physics)
				if (tick % 4 == 3) put(36, "mob", "[ntdll.dll]")
				if (tick % 8 == 0) put(40, "-", "Stream (0x405000);Compress (0x406000)")
				else put(40, "o", "Stream (0x405000);[kernel32.dll]")
			}
		}'
}

# Runs a tool for its TSV, with `|` for each tab.
rows() {
	"$@" --format tsv | tr '\t' '|'
}

# Fails, showing both, unless standard input is the last run's output.
output_is() {
	[[ -n ${output?} ]] && diff - <(printf '%s\n' "$output")
}

has_line() {
	grep -qxF -- "$1" <<<"${output?}"
}

# warned TEXT: the last `run --separate-stderr` said TEXT.
warned() {
	[[ ${stderr?} == *"$1"* ]]
}

was_quiet() {
	[[ -z ${stderr?} ]]
}

# Samples with addresses: two call sites, recursion, a piece before its function's start, and outside leaves.
sites() {
	tr '|' '\t' <<-'END'
		0|0|0|1|m|0x00402010|-|401005|0|main (0x401000);Draw (0x402000)
		1|4000|0|1|m|0x00402010|-|401025|0|main (0x401000);Draw (0x402000)
		1|4100|0|2|o|0x00990000|-|-|0|[outside game code]
		2|8000|1|1|m|0x00401ff0|-|403008,402020,403008,402020,401005|0|main (0x401000);Draw (0x402000);FUN_00403000;Draw (0x402000);FUN_00403000;Draw (0x402000)
		3|12500|1|1|mo|0x7bc0c51c|ntdll.dll+0xc51c|402030,401005|0|main (0x401000);Draw (0x402000);[ntdll.dll!NtWait]
	END
}
