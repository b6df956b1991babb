#!/usr/bin/env bats
# ps-calls: callers, callees and traces.

load ../support/common
load ../support/tables

setup_file() {
	export RESOLVED=$BATS_FILE_TMPDIR/resolved
	ps-decode "$EXAMPLE/lantern.samples" |
		ps-resolve --image "$EXAMPLE/lantern.exe" --exports "$EXAMPLE/exports" >"$RESOLVED"
}

setup() {
	common_setup
	sites >sites.resolved
}

# calls_by_awk all|leaves|exact: the example's TSV rows, sorted. An exact caller is its return address.
calls_by_awk() {
	awk -F'\t' -v mode="$1" '
		/^#/ { next }
		{
			total++
			depth = split($10, frames, ";")
			split($8, words, ",")
			split("", seen)
			for (i = mode == "leaves" && depth > 1 ? depth - 1 : 1; i < depth; i++) {
				call = (mode == "exact" ? words[depth - i] : frames[i]) "\t" frames[i + 1]
				if (!seen[call]++) count[call]++
			}
		}
		END { for (call in count) printf "%d\t%.2f\t%s\n", count[call], 100 * count[call] / total, call }
	' "$RESOLVED" | sort
}

@test "every call has the count that awk finds, with and without --leaves" {
	[ "$(calls_by_awk leaves | wc -l)" -gt 20 ]
	ps-calls --format tsv "$RESOLVED" | sed 1d | sort | diff - <(calls_by_awk all)
	ps-calls --format tsv --leaves "$RESOLVED" | sed 1d | sort | diff - <(calls_by_awk leaves)
}

@test "--exact has the count that awk finds for every return address" {
	ps-calls --format tsv --exact "$RESOLVED" |
		sed -E '1d; s/[^\t]*[-+]0x[0-9a-f]+ \(0x([0-9a-f]+)\)\t/\1\t/' | sort | diff - <(calls_by_awk exact)
}

@test "a call counts once a sample, and equal rows go by name" {
	run -0 rows ps-calls sites.resolved
	output_is <<-'END'
		#samples|percent|caller|callee
		4|80.00|main (0x401000)|Draw (0x402000)
		1|20.00|Draw (0x402000)|FUN_00403000
		1|20.00|Draw (0x402000)|[ntdll.dll!NtWait]
		1|20.00|FUN_00403000|Draw (0x402000)
	END
}

@test "text puts a function between its callers and its callees" {
	run -0 ps-calls --exact --function Draw sites.resolved
	run -0 sed '1,/^$/d' <<<"$output"
	output_is <<-'END'
		== Draw (0x402000): 4 samples (80.00%), 3 in itself
		  samples  % of it  Called by
		        3    75.00  main+0x5 (0x401005)
		        1    25.00  FUN_00403000+0x8 (0x403008)
		        1    25.00  main+0x25 (0x401025)
		  samples  % of it  Calls
		        1    25.00  FUN_00403000 from Draw+0x20 (0x402020)
		        1    25.00  [ntdll.dll!NtWait] from Draw+0x30 (0x402030)
	END
}

@test "--callers and --callees show one side" {
	[ "$(ps-calls --function Draw --callers --format json sites.resolved | jq -c '[.rows[].caller]')" = \
		'["main (0x401000)","FUN_00403000"]' ]
	[ "$(ps-calls --function 0x402000 --callees --format json sites.resolved | jq -c '[.rows[].callee]')" = \
		'["FUN_00403000","[ntdll.dll!NtWait]"]' ]
}

@test "a function that was never sampled is an error" {
	fails_with "'Nothing' was not found" ps-calls --function Nothing sites.resolved
	fails_with "'Nothing' was not found" ps-calls --traces --function Nothing sites.resolved
}

@test "traces have the gaps and the reversed stacks that awk finds" {
	awk -F'\t' -v OFS='\t' '!/^#/ {
		depth = split($10, frames, ";")
		for (stack = frames[depth]; --depth;) stack = stack ";" frames[depth]
		print $1, $3, $4, $2, ($4 in last) ? $2 - last[$4] : "-", stack
		last[$4] = $2
	}' "$RESOLVED" >want
	ps-calls --traces --format tsv "$RESOLVED" | sed 1d | diff - want
	ps-calls --traces --format tsv "$RESOLVED" "$RESOLVED" | sed 1d | diff - <(cat want want)
	for last in 1 7 1000000; do
		ps-calls --last "$last" --format tsv "$RESOLVED" | sed 1d | diff - <(tail -n "$last" want)
	done
}

@test "a trace in text reads from the leaf outward" {
	run -0 ps-calls --traces --last 1 --exact sites.resolved
	output_is <<-'END'
		Thread 1 at 12.500 ms (+4.500 ms), tick 3, frame 1
		    ntdll.dll+0xc51c (NtWait)
		    Draw+0x30 (0x402030)
		    main+0x5 (0x401005)
	END
}

@test "--function picks traces, and the options of tables are refused" {
	[ "$(ps-calls --traces --function FUN_00403000 --format json sites.resolved | jq -c '[.rows[].tick]')" = '[2]' ]
	run -2 ps-calls --traces --leaves sites.resolved
}
