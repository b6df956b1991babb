#!/usr/bin/env bats
# Exact frame times from #frame notes, and boundaries that samples cannot see.
# shellcheck disable=SC2016 # awk expands them

load ../support/common
load ../support/tables

# counted FRAMES US: after 25 ms of start-up, frames of US each, at 10 ms a tick. Frame 30 takes 70.5 ms more.
counted() {
	printf '%s\n' '#profstream 1' '#capture main=36' '#thread tid=36' '#frames call=gl.dll!Swap tid=36'
	awk -v OFS='\t' -v last="$1" -v each="$2" 'BEGIN {
		for (start = 25000; frame <= last; us += 10000) {
			for (; start <= us && frame <= last; start += each + (frame == 30) * 70500)
				print "#frame number=" ++frame " us=" start
			if (frame <= last)
				print us / 10000, us + 0, frame ? frame : "-", 36, "m", "0x00401000", "-", "-", 0,
					"main;" (!frame ? "Start" : frame == 30 ? "Load" : "Draw")
		}
	}'
}

overview() {
	ps-frames --format json "${@:2}" | jq -c ".overview | [$1]"
}

setup() {
	common_setup
	counted 100 16667 >stream
}

@test "notes give exact times, and start-up is no frame" {
	run -0 --separate-stderr rows ps-frames stream
	[ "${lines[*]:1}" = '30|508.34|87.17|9|Load' ]
	was_quiet
	[ "$(overview '.whole_frames, .exact_frames, .p50_ms, .slower_than_ms, .frame_call' stream)" = '[100,100,16.67,36.67,"gl.dll!Swap"]' ]
	ps-frames stream | grep -Fx '== Exact times of 100 whole frames, in ms'
	[ "$(overview '.exact_frames, .slow_frames' stream stream)" = '[200,2]' ]
}

@test "frames between two ticks are exact too, and do not water down an ordinary frame's cost" {
	counted 1000 500 | sed s/Load/Draw/ >fast
	[ "$(overview '.exact_frames, .unseen_frames, .p99_ms, .max_ms, .excess[0].ordinary_ms' fast)" = '[1000,0,0.5,71,0.5]' ]
	ps-frames --svg - fast | grep -F 'frame 30: 71.0 ms'
}

@test "a frame whose ticks were dropped keeps its time" {
	run -0 --separate-stderr rows ps-frames <(grep -v Load stream)
	[ "${lines[*]:1}" = '30|508.34|87.17|0|-' ]
	warned 'still exact'
}

@test "a stretch of the samples has only its own frames, wherever the notes stand" {
	awk -F'\t' '/^#/ || ($3 >= 20 && $3 < 40)' stream >part
	[ "$(overview '.whole_frames, .exact_frames, .max_ms' part)" = '[20,20,87.17]' ]
	{ grep '^#' stream && grep -v '^#' stream; } >sorted
	[ "$(rows ps-frames sorted | tail -n +2)" = '30|508.34|87.17|9|Load' ]
	[ "$(ps-frames --select stream | rows ps-frames --slower-than 50 | tail -n +2)" = '30|508.34|87.17|9|Load' ]
}

@test "missing, repeated and backward notes make no stutter, and a damaged one is named" {
	sed '/number=5[0-9] /d; /number=70 /p; s/\(number=80 us=\).*/\15/' stream >odd
	[ "$(rows ps-frames odd | tail -n +2)" = '30|508.34|87.17|9|Load' ]
	sed 's/number=3 /number=x /' stream >bad
	fails_with '#frame has number=x, which is not a number' ps-frames bad
}

@test "the Firefox profile has the exact frames" {
	ps-export --format firefox stream | jq -e '[.threads[].markers | .startTime as $start | .endTime |
		to_entries[] | (.value - $start[.key]) * 1000 | round] | max == 87167'
}

@test "--boundary says when samples cannot see the frames" {
	run -0 --separate-stderr rows ps-frames --boundary Load stream
	warned 'SAMPLES CANNOT SEE THE FRAMES'
	warned 'but the stream counts 99 frames'
	awk -F'\t' -v OFS='\t' '/^#frame/ { next } !/^#/ { $3 = "-" } 1' stream >bare
	run -0 --separate-stderr rows ps-frames --boundary Load bare
	warned 'only 1 call of Load showed in 1.7'
	fails_with 'samples cannot see a brief call' ps-frames --boundary Swap bare
}
