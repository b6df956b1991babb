#!/usr/bin/env bats
# No output file destroys what the user had.
# shellcheck disable=SC2094 # the tools must refuse just that

load ../support/common
load ../support/tables

@test "an output that is also an input is refused, by any name" {
	game | tee before >stream
	ln -s stream link
	run -2 ps-frames --svg stream stream
	run -2 ps-export --format pprof -o link stream
	run -2 ps-export --format pprof -o stream <stream
	[[ $output == *'stream is also an input'* ]]
	run -2 ps-report --folded stream stream
	run -2 ps-report --folded stream --image stream "$EXAMPLE/lantern.samples"
	cmp before stream
}

@test "without samples, a file that exists is left alone" {
	echo keep >k.json
	run -0 --separate-stderr ps-export -o k.json /dev/null
	warned 'k.json is left as it was'
	run -0 --separate-stderr ps-frames --svg k.json /dev/null
	warned 'k.json is left as it was'
	[ "$(cat k.json)" = keep ]
}

@test "ps-record empties its file only once it has a program to record" {
	seq 100000 | tee before >k
	run -1 ps-record -o k -- ./nope
	cmp before k
	ps-record -o k -- sleep 0.2
	[ "$(head -n 1 k)" = '#profstream 1' ]
	run -1 grep -x 100000 k
}
