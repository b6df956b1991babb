#!/usr/bin/env bats
# ps-export, read back with jq and a small decoder. ps-export-viewers.bats has the real viewers.
# shellcheck disable=SC2016 # jq's variables

load ../support/common
load ../support/tables

FORMATS=(pprof firefox speedscope)

setup() {
	common_setup
	game >game.resolved
}

as_json() {
	if [[ $1 == pprof ]]; then python3 "$ROOT/tests/support/pprof.py"; else iconv -f UTF-8 -t UTF-8; fi
}

# ask FORMAT STREAM QUERY
ask() {
	ps-export --format "$1" "$2" | as_json "$1" | jq -rc "$3"
}

# Prints an export's stacks as ps-fold would, sorted.
folded() {
	local -A stacks=(
		[pprof]='.samples[] | [.tid, (.frames | map(.name) | reverse), .count]'
		[speedscope]='.shared.frames as $f | .profiles[] | . as $p | range(.samples | length)
			| [($p.name | scan("^thread ([0-9]+)")[0]), ($p.samples[.] | map($f[.].name)), $p.weights[.]]'
		[firefox]='.threads[] | . as $t | range(.samples.length) | [$t.tid,
			([$t.samples.stack[.] | recurse($t.stackTable.prefix[.] // empty)
				| $t.stringArray[$t.funcTable.name[$t.frameTable.func[$t.stackTable.frame[.]]]]] | reverse),
			$t.samples.weight[.]]')
	as_json "$1" | jq -r "[${stacks[$1]}]"' | group_by(.[:2])[]
		| "thread \(.[0][0]);\(.[0][1] | join(";")) \(map(.[2]) | add)"' | LC_ALL=C sort
}

agrees_with_fold() {
	ps-fold "$1" | LC_ALL=C sort >wanted
	[ -s wanted ]
	for format in "${FORMATS[@]}"; do
		ps-export --format "$format" "$1" -o document
		folded "$format" <document >found
		diff wanted found
	done
}

two_images() {
	tr '|' '\t' <<-'END'
		#profstream 1
		#capture period_us=1000 main=1 started_us=1700000000123456
		#module base=0x7ff700000000 size=0x9000 name=game.exe
		#module base=0x7ff800000000 size=0x5000 name=Engine.dll
		#module base=0xffffffff81000000 size=0x2000 name=my%20os.dll path=/lib/my%20os.dll
		#image module=game.exe base=0x140000000 sha256=aa path=/games/game.exe
		#image module=engine.dll base=0x180000000 sha256=bb
		0|0|-|1|m|0x0000000180001010|Engine.dll+0x1010|140001005|0|main (0x140001000);engine.dll!Draw (0x180001000)
		1|1500|-|1|mow|0xffffffff81000123|my%20os.dll+0x123|140001009|0|main (0x140001000);[my os.dll!Wait]
		2|3000|-|1|mo|0xffffffff81000123|my%20os.dll+0x123|140001009|0|main (0x140001000);[my os.dll!Wait]
	END
}

@test "every format holds the stacks and counts of ps-fold" {
	agrees_with_fold game.resolved
	ps-decode "$EXAMPLE/lantern.samples" |
		ps-resolve --image "$EXAMPLE/lantern.exe" --exports "$EXAMPLE/exports" >lantern
	agrees_with_fold lantern
}

@test "so it does for joined captures, several images, and no # lines" {
	{ game && two_images && sites; } >joined
	agrees_with_fold joined
	two_images | grep -v '^#' >bare
	agrees_with_fold bare
}

@test "pprof has the period asked, and wall time at each capture's own interval" {
	run -0 ask pprof game.resolved '[.types, .period, .duration], (.samples[] | select(.tid == 44) | .count, .wall)'
	[ "$output" = $'[["samples/count","wall/nanoseconds"],"4000000 wall/nanoseconds",404000000]\n3\n12000000' ]
	# The same stack, now at 50 ms over two ticks.
	{ game && echo '#profstream 1' && sample 0 44 - FUN_00407000 &&
		sample 1 44 - FUN_00407000 | sed 's/4040/50000/'; } >joined
	run -0 ask pprof joined '[.duration, (.samples[] | select(.tid == 44) | .count, .wall)]'
	[ "$output" = '[454000000,5,62000000]' ]
}

@test "pprof has 64-bit addresses leaf first, a mapping for each module, and labels" {
	two_images >images
	run -0 ask pprof images '.start, .mappings[], (.samples[] | [.thread, .state, (.frames[] | .address, .mapping[:5])])'
	output_is <<-'END'
		1700000000123456000
		0x140000000-0x140009000 /games/game.exe aa
		0x180000000-0x180005000 Engine.dll bb
		0xffffffff81000000-0xffffffff81002000 /lib/my os.dll
		["1 (main)",null,"0x180001010","0x180","0x140001005","0x140"]
		["1 (main)","waiting","0xffffffff81000123","0xfff","0x140001009","0x140"]
		["1 (main)",null,"0xffffffff81000123","0xfff","0x140001009","0x140"]
	END
}

@test "without # lines, the samples give the mappings" {
	printf '0\t0\t-\t1\tm\t0x00402010\ta.exe+0x2010\t401005\t0\tmain;Draw\n' >bare
	sites | tail -n 1 >>bare
	run -0 ask pprof bare '.mappings[]'
	[ "$output" = $'0x400000-0x402031 a.exe\n0x7bc00000-0x7bc0c51d ntdll.dll' ]
}

@test "firefox shares prefixes, and has categories and offsets in libraries" {
	two_images >images
	run -0 ask firefox images '.meta.startTime, (.meta.categories as $c | .libs as $l | .threads[0] | . as $t
		| .samples.time, .stackTable.prefix, (.frameTable | range(.length) as $i | [$c[.category[$i]].name,
			$l[$t.resourceTable.lib[$t.funcTable.resource[.func[$i]]]].name, .address[$i]]))'
	output_is <<-'END'
		1700000000123.456
		[0,1.5,3]
		[null,0,null,2,2]
		["Program","game.exe",4101]
		["Program","Engine.dll",4112]
		["Program","game.exe",4105]
		["Waiting","my os.dll",291]
		["Outside","my os.dll",291]
	END
}

@test "every column of a firefox table has the table's length" {
	run -0 ask firefox game.resolved '[.threads[][] | objects | .length as $n | .[] | arrays | length == $n] | unique'
	[ "$output" = '[true]' ]
}

@test "firefox marks each frame on the main thread, and lays captures end to end" {
	cat game.resolved game.resolved >twice
	run -0 ask firefox twice '[.threads[] | .tid, .markers.length], (.threads[0] | .samples.time[100:102],
		(.markers | (1, 25, 27) as $i | [.startTime[$i], .endTime[$i], .data[$i].number, .data[$i].seen]))'
	output_is <<-'END'
		[36,52,40,0,44,0]
		[404,408]
		[16.16,32.32,"1","whole"]
		[404,408.04,"25","in part"]
		[424.16,440.32,"1","whole"]
	END
}

@test "a thread's samples are in time order, however the lines came" {
	{ sample 2 1 m c && sample 0 1 m a && sample 1 1 m b; } >shuffled
	run -0 ask speedscope shuffled '.shared.frames as $f | .profiles[0] | [$f[.samples[][]].name, .endValue]'
	[ "$output" = '["a","b","c",3]' ]
	run -0 ask firefox shuffled '.threads[0].samples.time'
	[ "$output" = '[0,4.04,8.08]' ]
}

@test "captures joined without their # lines get a warning" {
	grep -hv '^#' game.resolved game.resolved >merged
	run -0 --separate-stderr ps-export merged -o merged.json
	warned 'times overlap'
}

@test "quotes, control bytes and bytes that are not UTF-8 give a valid document" {
	{
		echo '#thread tid=1 name=%ff%22%0a%1b'
		echo '#image module=%fe%22.exe base=0x400000 path=C:%5c%ff%01'
		sample 0 1 m $'say "\\n";caf\xe9\e\x01;é\xed\xa0\x80'
	} >odd
	for format in "${FORMATS[@]}"; do
		ps-export --format "$format" odd -o document
		run -0 folded "$format" <document
		[ "$output" = 'thread 1;say "\n";caf�??;é��� 1' ]
	done
}

@test "an empty stream gives an empty document, and says so" {
	for format in "${FORMATS[@]}"; do
		run -0 --separate-stderr ps-export --format "$format" /dev/null -o "empty.$format"
		warned 'no samples'
		run -0 folded "$format" <"empty.$format"
		[ -z "$output" ]
	done
	jq -e '.profiles | length == 1' empty.speedscope
	jq -e '.threads | length == 1' empty.firefox
}

@test "what was whole in a cut input is still exported" {
	head -n 60 game.resolved >whole
	head -n 61 game.resolved | head -c -5 >short
	for format in "${FORMATS[@]}"; do
		fails_with 'short:61:' ps-export --format "$format" short -o document
		ps-export --format "$format" whole | cmp - document
	done
}

@test "a file stays as it was when nothing could be read" {
	echo before >old.json
	fails_with missing ps-export missing -o old.json
	[ "$(<old.json)" = before ]
}

@test "the file's ending picks the format, unless one is given" {
	for pair in pprof:a.pb.gz pprof:a.pprof firefox:A.JSON speedscope:a.speedscope.json; do
		ps-export game.resolved -o "${pair#*:}"
		ps-export game.resolved --format "${pair%:*}" | cmp - "${pair#*:}"
	done
	ps-export game.resolved -o a.json.gz
	gzip -dc a.json.gz | cmp - A.JSON
	ps-export game.resolved --format speedscope -o b.json
	cmp b.json a.speedscope.json
	run -2 ps-export game.resolved -o a.txt
	[[ $output == *'give --format'* && ! -e a.txt ]]
}

@test "a document of many blocks is gzipped whole" {
	awk -v OFS='\t' 'BEGIN { srand(1); for (i = 0; i < 40000; i++)
		print i, i, i, 1, "m", "0x00401000", "-", "-", 0, "f" rand() }' >long
	ps-export long -o long.json.gz
	gzip -dc long.json.gz | cmp - <(ps-export --format firefox long)
	gzip -dc long.json.gz | jq -e '.threads[0].markers | .length == 40000 and .data[-1].number == "39999"'
}

@test "pprof is not written to a terminal" {
	need_command script
	run -2 script -qec 'ps-export --format pprof game.resolved' /dev/null
	[[ $output == *'not written to a terminal'* ]]
}
