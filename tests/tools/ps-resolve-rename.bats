#!/usr/bin/env bats
# New names for a stream that is resolved already.
# shellcheck disable=SC2154 # run sets stderr

load ../support/common

setup() {
	common_setup
	cat >stream <<-'END'
		#profstream 1
		#thread tid=1 start=0x55001000 label=FUN_00001000
		#module base=0x55000000 size=0x9000 name=game
		#image module=game base=0x0 path=/gone/game
		#function module=game start=0x1000 end=0x1100 mine=1 label=FUN_00001000
		#image module=engine.so base=0x0
		#function module=engine.so start=0x1000 end=0x1100 symbol=old label=engine.so!old (0x1000) [v2 -]
	END
	printf '0\t0\t-\t1\tmz\t0x00001004\tengine.so+0x1004\t1010\t3\t%s\textra\n' \
		'FUN_00001000;engine.so!old (0x1000) [v2 -]' >>stream
}

@test "a renamed stream is the one that the list would have given, with the image or without" {
	cp "$EXAMPLE/lantern.exe" .
	ps-decode "$EXAMPLE/lantern.samples" >raw
	grep -v FUN_ <(ps-functions "$EXAMPLE/exports/lantern.functions.jsonl") >list
	ps-resolve --image lantern.exe raw >plain
	ps-resolve --image lantern.exe --functions list raw >wanted
	grep -c 'Game_Frame (0x401a50)' wanted
	ps-resolve --functions list plain | cmp - wanted
	rm lantern.exe
	cat plain plain | ps-resolve --functions <(cat list) | cmp - <(cat wanted wanted)
	grep -v '^#' plain | ps-resolve --functions list | cmp - <(grep -v '^#' wanted)

	# Another build has its functions a little further on.
	while read -r start rest; do printf '%x %s\n' $((16#$start - 8)) "$rest"; done <list >other
	fails_with 'other: does not fit the stream: most of the sampled' ps-resolve --functions other plain
}

@test "each module takes its own list, and all else stays as it is" {
	echo '101000 100 Main;Loop' >game.txt
	echo '1000 100 Draw' >engine.txt
	sed 's/mine=1 /&symbol=Main;Loop /; s/FUN_00001000/Main:Loop (0x1000)/; s/old/Draw/g' stream >wanted
	ps-resolve --functions game.txt --functions engine.so=engine.txt stream 2>messages | diff wanted -
	[ "$(<messages)" = "ps-resolve: game.txt: has game at 0x100000; the stream's addresses are that much lower" ]
	mkdir lists
	mv game.txt engine.txt lists
	ps-resolve --functions lists stream | diff wanted -
}

@test "a list at another base is refused until --base gives it" {
	echo '701000 100 Main' >list
	fails_with 'list: does not fit the stream: most of its functions start outside' ps-resolve --functions list stream
	ps-resolve --functions list --base 0x700000 stream | grep -Fx '#thread tid=1 start=0x55001000 label=Main (0x1000)'
}

@test "a name that cannot be used leaves the label, and is reported" {
	printf '1000 80 FUN_00001000\n1080 80 Half\n' >list
	run -0 --separate-stderr ps-resolve --functions engine.so=list --functions absent.so=list stream
	[ "$output" = "$(<stream)" ]
	[[ $stderr == *'other bounds'*'Half (0x1080)'* && $stderr == *absent.so* ]]
}

@test "a raw line in a resolved stream is refused after what came before" {
	echo '1000 100 Main' >list
	printf '1\t0\t-\t1\tm\t0x55001004\tgame+0x1004\t-\t-\t-\n' >>stream
	fails_with 'stream:9: this line is raw' ps-resolve --functions list stream
	[[ ${lines[-1]} == *'Main (0x1000);'* ]]
}
