#!/usr/bin/env bats
# How a FUNCTION on a command line finds its function.

load ../support/common
load ../support/tables

setup() {
	common_setup
	local tick=0 symbol name
	echo '#image module=g base=0x0' >stream
	while read -r symbol name; do
		tick=$((tick + 1))
		echo "#function module=g start=0x${tick}00 end=0x${tick}80 symbol=$symbol label=$name (0x${tick}00)"
		sample "$tick" 1 m "main;$name (0x${tick}00)"
	done >>stream <<-'END'
		_Z7presentv present()
		_ZNK1B2upEv B::up() const
		_ZN1C2upEv C::up()
		_Z4spinILi1EEjj unsigned int spin<1>(unsigned int)
		_ZN1B4drawEv B::draw()
		draw draw
		_Z7presentv.cold present() [clone .cold]
	END
}

# finds FUNCTION START: ps-calls and ps-tick both take it for the function there, and no other.
finds() {
	[ "$(ps-calls --function "$1" --format tsv stream | grep -o '(0x[0-9]*)' | sort -u)" = "($2)" ]
	[ "$(rows ps-tick --pair "$1" stream | awk -F'|' '$1 == "pair" { print $2, substr($6, length($6) - 6) }')" = "1 ($2)" ]
}

@test "a C++ function is found without its parameters, qualifiers or type, and by its symbol" {
	finds present 0x100
	finds _Z7presentv 0x100
	finds B::up 0x200
	finds 'B::up()' 0x200
	finds 'spin<1>' 0x400
	finds spin 0x400
	[ "$(ps-tick --select --pair _ZN1C2upEv stream | grep -v '^#' | cut -f1)" = 3 ]
}

@test "an exact name wins, and equal matches are listed" {
	finds draw 0x600
	fails_with 'these 2: B::up() const (0x200); C::up() (0x300)' ps-calls --function up stream
	fails_with 'these 2: B::draw() (0x500); draw (0x600)' ps-calls --traces --function draw stream
}

@test "a miss suggests near names, and the address without Ghidra's base" {
	fails_with 'near: unsigned int spin<1>' ps-calls --function SPI stream
	fails_with 'Ghidra adds 0x100000 to a position-independent ELF, so try 0x310, in C::up()' \
		ps-calls --function 0x100310 stream
	sed -i 's/base=0x0/base=0x100/' stream
	fails_with 'none holds that address' ps-calls --function 0x100310 stream
}

@test "a function named like an address is found by that name, and never mistaken for the one at that address" {
	{
		echo '#function module=g start=0x800 end=0x880 label=0x110 (0x800)'
		echo '#function module=g start=0x900 end=0x980 label=0xABC (0x900)'
		sample 8 1 m 'main;0x110 (0x800)'
		sample 9 1 m 'main;0xABC (0x900)'
	} >>stream
	finds 0xABC 0x900
	finds 0x800 0x800
	run -1 ps-calls --function 0x110 stream
	[[ $output == *'is ambiguous'*'present() (0x100); 0x110 (0x800)' ]]
}

@test "ps-why's commands can be pasted, whatever the function and the files are called" {
	local label files=(-a $'-b \'\xe9\x9b\n') tick
	for label in '0x110 (0x800)' 'lib.so!FUN_00000110' $'caf\xe9 (0x800)' '-x (0x800)' 'draw (0x800)'; do
		{ grep '^#' stream && for tick in {10..60}; do sample "$tick" 1 m "$label"; done; } >./-a
		echo '#empty' >"./${files[1]}"
		ps-why -- "${files[@]}" | sed '1,/To dig further/d' >commands
		bash -e commands >out
		grep -E '^== .*: 51 samples' out
	done
}

@test "no tool writes invalid UTF-8 or a control code, whatever a list or a saved stream holds" {
	local odd=$'\xe9\x9b\xc2\x9b\x1b\xed\xa0\x80\xf4\x90\x80\x80\xc0\xaf' view
	echo "401f90 b8 Gr${odd}e" >list
	ps-decode "$EXAMPLE/lantern.samples" >raw
	ps-resolve --image "$EXAMPLE/lantern.exe" --functions list raw >listed
	grep -F $'Gr\xef\xbf\xbd' listed | grep -F 'e (0x401f90)'
	ps-resolve --image "$EXAMPLE/lantern.exe" raw >plain
	LC_ALL=C sed "s/ntdll/nt$odd/g; s/FUN_00\(40....\)/f$odd (0x\1)/g; 2a#thread tid=36 name=t$odd" plain >saved
	LC_ALL=C sed "s/ntdll/nt$odd/g; 2a# $odd" raw >saved.raw
	{
		cat listed
		ps-functions list
		ps-resolve --image "$EXAMPLE/lantern.exe" saved.raw
		ps-resolve --functions list saved
		for view in ps-{tally,calls,why,frames,tick}\ --format={text,tsv,json} ps-fold 'ps-calls --traces' \
			'ps-tally --by=address' 'ps-frames --select' 'ps-tick --select --pair=0x4024c0' 'ps-diff saved' \
			'ps-export --format=speedscope' 'ps-frames --svg=/dev/stdout'; do
			$view saved
		done
		ps-tally "no$odd" || true
	} >all 2>&1
	python3 -c 'import re; assert not re.search("[\0-\10\13-\37\x7f-\x9f]", open("all", encoding="utf-8").read())'
}
