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
