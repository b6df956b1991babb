#!/usr/bin/env bats
# Descriptions of unnamed functions, from a stripped game to each report.
# Seconds: 6

load ../support/common
load ../support/tables

setup() {
	common_setup
	unset COLUMNS
}

# play COMPILER...: strips tests/why/stripped.cpp, and resolves made-up samples of its three stutters.
play() {
	"$@" -O2 -o named.exe "$ROOT/tests/why/stripped.cpp"
	strip -o game.exe named.exe
	objdump -dC named.exe | awk -v OFS='\t' '
		function put(ip, words) { print tick, tick++ * 5000, frame, 1, "m", "0x" ip, "-", words, "-", "-" }
		function stutter(ip, words,  i) { for (i = 0; i < 20; i++) put(ip, words) }
		/^[0-9a-f]+ </ { start[$2] = $1 }
		after_mix { sub(":", "", $1); in_precache = $1; after_mix = 0 }
		/call.*<mix\(/ { after_mix = 1 }
		END {
			tick = 0
			for (frame = 0; frame < 300; frame++) {
				if (frame % 61 == 20) stutter(start["<CTerrainTile::Rebuild()>:"], "-")
				if (frame % 67 == 40) stutter(start["<compress()>:"], "-")
				if (frame % 71 == 58) stutter(start["<mix(int)>:"], in_precache)
				for (i = 0; i < 3; i++) put(start["<CPlayer::Think()>:"], "-")
			}
		}' >raw
	ps-resolve --image game.exe raw >stream
}

tells_three_apart() {
	ps-why --format json "$1" | jq -r '.rows[] | select(.kind == "work") | .description // .caller_description' | sort >told
	diff - told <<-'END'
		method 2 of CTerrainTile
		names itself S_PrecacheSounds
		registered as "compress"
	END
	run -0 --separate-stderr ps-why "$1"
	[[ $output == *' (method 2 of CTerrainTile)'* && $output == *' (registered as "compress")'* ]]
	[[ $output == *' (names itself S_PrecacheSounds)'* && ${#lines[@]} -le 30 && $(wc -L <<<"$output") -le 80 ]]
}

@test "ps-why tells three stutters of a stripped native game apart, also in a selection and after renaming" {
	play c++ -no-pie
	tells_three_apart stream
	ps-frames --select stream >selected
	tells_three_apart selected
	nm -SC named.exe | grep 'CPlayer::Think' >names
	ps-resolve --functions names stream >renamed
	grep -q 'CPlayer::Think' renamed
	tells_three_apart renamed
}

@test "ps-why tells three stutters of a stripped PE32 game apart" {
	need_command i686-w64-mingw32-g++
	play i686-w64-mingw32-g++ -static
	tells_three_apart stream
}

# The stutter is in 3000, which 1000 calls through 2000.
made_up() {
	echo '#function start=0x1000 description=registered%20as%20"a;b" label=FUN_00001000'
	echo '#function start=0x4000 description=method%201%20of%20CPlayer label=FUN_00004000'
	awk -v OFS='\t' 'function put(stack) { print tick, tick++ * 5000, frame, 1, "m", "0x00001000", "-", "-", 0, stack }
		BEGIN {
			for (tick = frame = 0; frame < 100; frame++) {
				for (i = 0; i < (frame % 20 == 9 ? 20 : 0); i++) put("FUN_00001000;FUN_00002000;FUN_00003000")
				for (i = 0; i < 3; i++) put("FUN_00001000;FUN_00002000;FUN_00004000")
			}
		}'
}

@test "a culprit without a description is shown under its nearest caller that has one" {
	made_up >stream
	run -0 --separate-stderr ps-why stream
	[[ $output == *$'working in FUN_00003000\n      under FUN_00001000 (registered as "a;b")\n'* ]]
	[[ $output == *'FUN_00004000 (method 1 of CPlayer)'* ]]
}

@test "ps-tally and ps-calls show descriptions after grep, and their labels and TSV stay as they were" {
	made_up | grep FUN_00004000 >stream
	for view in ps-tally ps-calls 'ps-calls --traces'; do
		$view stream | grep ' FUN_00004000 (method 1 of CPlayer)$' >/dev/null
		diff <($view --format tsv stream) <(sed 's/ description=[^ ]*//' stream | $view --format tsv)
	done
	[ "$(ps-tally --format json stream | jq -r '.rows[] | select(.table == "self") | "\(.name)/\(.description)"')" = \
		'FUN_00004000/method 1 of CPlayer' ]
	[ "$(ps-calls --format json stream | jq -r '.rows[].callee_description // empty')" = 'method 1 of CPlayer' ]
}

@test "a label that two joined captures describe differently has no description" {
	{ made_up && echo '#profstream 1' && made_up | sed s/CPlayer/CMonster/; } | ps-tally >report
	grep ' FUN_00001000 (registered as "a;b")$' report
	grep ' FUN_00004000$' report
}
