#!/usr/bin/env bats
# The scripts for Ghidra and IDA, run against mocks of their APIs, and the database for x64dbg.
# Seconds: 9

load ../support/common

setup_file() {
	cd "$BATS_FILE_TMPDIR" || return
	command -v javac >/dev/null || return 0
	imports=$(printf 'import ghidra.%s.*; ' program.model.{address,listing,mem,symbol} util.{task,exception})
	grep -v '^#' "$ROOT/tests/support/ghidra/api.txt" | while read -r package name definition; do
		echo "package $package; $imports public $definition" >"$name.java"
	done
	javac -J-XX:TieredStopAtLevel=1 -Xlint:all,-serial -Werror -d classes ./*.java \
		"$ROOT/tests/support/ghidra/Mock.java" "$ROOT"/cmd/ghidra/*.java
}

# The example, which prefers 0x400000, has been moved to 0x800000.
setup() {
	common_setup
	cp "$EXAMPLE/lantern.exe" .
	cat >program <<-'END'
		program lantern.exe 800000 lantern.exe
		function Game_Run 801b70 801ba8
		function Sphere_Hit 801f90 802048
		function FUN_00801660 801660 8016b0
		function Present 8024c0 802539 803000 803010
		call 801b90 801b95
	END
}

# both STATE export|import FILE: runs each script, and prints the comments and bookmarks if they agree.
both() {
	local -A scripts=([export]=ProfstreamExportNames [import]=ProfstreamImportProfile)
	local ida=0 ghidra=0
	python3 -B "$ROOT/tests/support/ida.py" "$1" "$ROOT/cmd/ida/profstream.py" "$2" "$3" >ida.out 2>ida.err || ida=$?
	cp "$3" ida.file
	[[ $2 == import ]] || rm "$3"
	java -XX:TieredStopAtLevel=1 -cp "$BATS_FILE_TMPDIR/classes" mock.Mock "$1" "${scripts[$2]}" "$3" \
		>ghidra.out 2>ghidra.err || ghidra=$?
	cat ida.err ghidra.err >&2
	# An export, or a refusal, may leave no comments to compare.
	diff <(echo "$ida" && cat ida.out ida.file) <(echo "$ghidra" && cat ghidra.out "$3") >&2 || return 3
	cat ida.out
	return "$ida"
}

# rows 'TID TABLE SAMPLES PERCENT NAME'...
rows() {
	printf '#tid\ttable\tsamples\tpercent\tms\tms_per_frame\tname\n'
	printf '%s\n' "$@" | sed -E 's/^(\S+) (\S+) (\S+) (\S+) /\1\t\2\t\3\t\4\t-\t-\t/'
}

resolve_example() {
	ps-decode "$EXAMPLE/lantern.samples" | ps-resolve --image lantern.exe >stream
}

@test "exported names are at the file's own base, and rename a stream" {
	need_command javac
	both program export names
	diff - names <<-'END'
		00401660 50 FUN_00401660
		00401b70 38 Game_Run
		00401f90 b8 Sphere_Hit
		004024c0 79 Present
		00403000 10 [part of 4024c0]
	END
	resolve_example
	ps-resolve --functions names stream | ps-tally --format tsv | grep $'^36\tself\t97\t.*Sphere_Hit (0x401f90)$'
}

@test "ps-tally's two reports land on the functions, the instructions and the calls" {
	need_command javac
	resolve_example
	grep -v '^function' program >state
	awk -F'[ =]' '/^#function/ { print "function f", $5, $7 }' stream | sed 's/0x4/8/g' >>state
	{ ps-tally --format tsv stream && ps-tally --format tsv --by address stream; } >profile.tsv
	both state import profile.tsv >marks
	grep -Fx 'plate 8024c0 [profstream] total 62.11% (767), called out 62.11% (767), thread 36' marks
	grep -F 'bookmark 801f90 [profstream] self 7.85% (97), total ' marks
	grep -Fx 'pre 804a1c [profstream] self 3.00% (37), thread 36' marks
	grep -Fx 'pre 801b90 [profstream] in this call 100.00% (1235), thread 36' marks
}

@test "a second import replaces the first, and the user's comments and bookmarks stay" {
	need_command javac
	cat >own <<-'END'
		bookmark 801b70 look here
		plate 801f90 mine\n\n[profstream] self 1.00% (1), thread 1 before my patch\n
		pre 801f91 slow?
	END
	rows '1 self 50 50.00 FUN_00401f90' '1 self 9 9.00 f+0x1 (0x401f91)' '1 self 1 0.05 g (0x401660)' >first.tsv
	rows '- self 20 2.00 Present (0x4024c0) [v2 0x00401000]' | sed '1s/^/\xef\xbb\xbf/; s/$/\r/' >second.tsv
	cat program own >state
	both state import first.tsv >marks
	grep -Fx 'pre 801f91 slow?\n[profstream] self 9.00% (9), thread 1' marks
	[[ $(<marks) == *'my patch\n\n[profstream] self 50.00% (50), thread 1'* && $(<marks) != *801660* ]]
	cat program marks >state
	both state import second.tsv >marks
	printf '%s 8024c0 [profstream] self 2.00%% (20), all threads\n' bookmark plate | sort - own >wanted
	sort marks | diff wanted -
}

@test "of several modules, only the program's rows are imported, at Ghidra's base for an ELF file" {
	need_command javac
	cp "$BUILD/bin/ps-fold" elf
	printf '%s\n' 'program libGame.so 100000 elf' 'function a 101000 101010' 'function b 102000 102010' >state
	rows '1 self 7 0.70 main (0x1000)' '1 self 6 0.60 other.so!f (0x1000)' '1 self 5 0.50 libgame.so!operator!= (0x2000)' \
		'1 self 4 0.40 libgame.so+0x1004 (a)' '1 self 3 0.30 libc.so+0x1008' '1 inclusive 2 0.20 [libgame.so] (0x1000)' >profile.tsv
	both state import profile.tsv >marks
	diff - marks <<-'END'
		plate 102000 [profstream] self 0.50% (5), thread 1
		pre 101004 [profstream] self 0.40% (4), thread 1
	END
}

@test "a profile of another build, a damaged row and another kind of file are refused by both scripts" {
	need_command javac
	rows '1 self 1 1.00 a (0x401f90)' '1 self 1 1.00 b (0x401f98)' '1 self 1 1.00 c (0x401668)' >other.tsv
	rows '1 self 1 1,00 a (0x401f90)' >damaged.tsv
	for case in 'other.tsv: has no functions that fit' 'damaged.tsv:2: the tid' 'program: has no header'; do
		run -1 both program import "${case%%:*}"
		grep -F "$case" ida.err
		grep -F "$case" ghidra.err
	done
}

@test "addresses that do not decode or lie within an item are passed over, and the user's comments there stay" {
	need_command javac
	printf '%s\n' 'data 801fa0 801fb0' 'pre 801b90 mine' 'pre 801fa0 a table' | cat program - >state
	rows '1 inclusive 9 9.00 f+0x20 (0x401fb0)' '1 inclusive 9 9.00 f+0x800000 (0xc01f90)' \
		'1 self 8 8.00 f+0x14 (0x401fa4)' '1 self 7 7.00 g+0x22 (0x401b92)' '1 self 1 0.50 f+0x1 (0x401f91)' >profile.tsv
	both state import profile.tsv >marks
	diff - marks <<-'END'
		pre 801b90 mine
		pre 801f91 [profstream] self 0.50% (1), thread 1
		pre 801fa0 a table
	END
}

@test "a program whose headers were not loaded is taken as not moved" {
	need_command javac
	head -c 64 "$BUILD/bin/ps-fold" >elf
	: >none
	for file in none elf; do
		printf '%s\n' "program game 0 $file" 'function a 1000 1010' >state
		both state export names
		[ "$(<names)" = '00001000 10 a' ]
	done
}

@test "descriptions come from a list or a profile, and each leaves what the other brought" {
	need_command javac
	printf '%s\n' '401660 50 FUN_00401660 (says "old")' '401b70 38 Game_Run' '401f90 b8 FUN_00401f90 (method 2 of CTile)' >list
	{
		echo '#function start=0x401660 description=registered%20as%20"god" label=FUN_00401660'
		printf '0\t0\t-\t1\tm\t0x00401660\t-\t-\t0\tFUN_00401660\n'
	} | ps-tally --describe --cutoffs --format tsv >profile.tsv
	echo 'plate 801f90 mine' | cat program - >state
	both state import list >marks
	cat program marks >state
	both state import profile.tsv >marks
	grep -Fx 'plate 801660 [profstream] (registered as "god")\n[profstream] self 100.00% (1), total 100.00% (1), thread 1' marks
	grep -Fx 'plate 801f90 mine\n[profstream] (method 2 of CTile)' marks
	cat program marks >state
	both state import list | grep -F 'plate 801660 [profstream] self 100.00% (1), total 100.00% (1), thread 1\n[profstream] (says "old")'
	head -n 1 profile.tsv >empty.tsv
	[ "$(both state import empty.tsv)" = 'plate 801f90 mine' ]
}

@test "x64dbg's database has lower-case modules, offsets, and recursion counted once" {
	{
		printf '#profstream 1\n#image module=Game.EXE base=0x400000\n'
		echo '#function description=says%20"{rip}" label=FUN_00402000'
		line='%d\t0\t-\t1\t%s\t0x%08x\t%s\t%s\t0\t%s\n'
		# shellcheck disable=SC2059 # one format for all
		{
			printf "$line" 0 m 0x40201c Game.EXE+0x201c 401005,401005 'f{rip} (0x401000);f{rip} (0x401000);FUN_00402000'
			printf "$line" 1 mo 0x7bc0c51c NTDLL.dll+0xc51c 401005 'f{rip} (0x401000);[NTDLL.dll]'
		}
	} >stream
	ps-export stream -o game.dd32
	jq -r '(.comments[] | "\(.module) \(.address) \(.text)"), (.bookmarks[] | "\(.module) \(.address)")' game.dd32 >entries
	diff - entries <<-'END'
		game.exe 0x1005 [profstream] in the call above 100.00% (2)
		game.exe 0x1000 [profstream] function total 100.00% (2)
		game.exe 0x201C [profstream] here 50.00% (1)
		game.exe 0x2000 [profstream] function self 50.00% (1), function total 50.00% (1); says "(rip)"
		ntdll.dll 0xC51C [profstream] here 50.00% (1)
		game.exe 0x201C
		game.exe 0x2000
		ntdll.dll 0xC51C
	END
}
