#!/usr/bin/env bats
# Frame times, slow frames, their selection and their picture.
# shellcheck disable=SC2016 # edit takes awk programs

load ../support/common
load ../support/tables

# Frames 0 to LAST (20), at 4 ms a tick: Update, Draw, and two ticks in Present, so 16 ms. Thread 40 idles.
#   frame 5 waits 20 more ticks in Bind, while thread 40 packs: 96 ms
#   frame 12 runs 12 more ticks under Update, a third in each of three callees: 64 ms
hitches() {
	printf '%s\n' '#profstream 1' '#capture main=36' '#thread tid=36' '#thread tid=40'
	awk -v OFS='\t' -v last="${1:-20}" '
		function put(count, flags, stack, other) {
			while (count--) {
				print tick + 0, tick * 4000, frame, 40, other ? "-" : "o", "0x00401000", "-", "-", 0, "Work;" (other ? other : "[k.dll]")
				print tick + 0, tick * 4000, frame, 36, flags, "0x00401000", "-", "-", 0, "main;" stack
				tick++
			}
		}
		BEGIN {
			for (frame = 0; frame <= last; frame++) {
				put(1, "m", "Update")
				if (frame == 12) for (i = 0; i < 3; i++) put(4, "m", "Update;Think" i)
				put(1, "m", "Draw")
				if (frame == 5) put(20, "mo", "Draw;Bind;[n.dll]", "Pack")
				put(2, "mo", "Present;[n.dll]")
			}
		}'
}

edit() {
	awk -F'\t' -v OFS='\t' "/^#/ { print; next } $1"
}

overview() {
	ps-frames --format json "${@:2}" | jq -c ".overview | [$1]"
}

resolved() {
	ps-decode "$1/${1##*/}.samples" | ps-resolve --image "$1/${1##*/}.exe" --exports "$1/exports"
}

# Leaves out the notes that tell the next tool about the frames.
selected() {
	ps-frames --select "$@" | grep -vE '^#(selection|slow|ordinary) '
}

setup() {
	common_setup
	hitches >stream
}

both_hitches() {
	output_is <<-'END'
		#frame|start_ms|ms|samples|function
		5|80.00|96.00|24|Bind
		12|272.00|64.00|16|Update
	END
}

@test "slow frames come slowest first, blamed on the innermost function with most of the excess" {
	run -0 --separate-stderr rows ps-frames stream
	both_hitches
	was_quiet
}

@test "a function that is as costly in ordinary frames is not blamed" {
	for tick in {0..53}; do
		frame=$((tick < 20 ? tick / 10 : tick < 34 ? 2 : (tick - 4) / 10))
		stack='main;Heavy'
		((tick < 30 || tick > 33)) || stack='main;Extra'
		sample "$tick" 36 m "$stack" | edit "{ \$3 = $frame } 1"
	done >heavy
	[ "$(rows ps-frames --slower-than 50 heavy | tail -n +2)" = '2|80.80|56.56|14|Extra' ]
}

@test "percentiles leave out the first and last frames, and the default is twice the median and a tick" {
	[ "$(overview '.whole_frames, .partial_frames, .p50_ms, .p90_ms, .p95_ms, .max_ms' stream)" = '[19,2,16,64,96,96]' ]
	[ "$(overview '.mean_ms, .slower_than_ms, .slow_frames' stream)" = '[22.74,40,2]' ]
}

@test "a frame is slow only above --slower-than, and --top cuts the list" {
	[ "$(rows ps-frames --slower-than 64 stream | cut -d'|' -f1 | xargs)" = '#frame 5' ]
	[ "$(rows ps-frames --slower-than 0 stream | wc -l)" -eq 22 ]
	[ "$(rows ps-frames --slower-than 0 --top 3 stream | wc -l)" -eq 4 ]
	run -0 ps-frames --slower-than 100 stream
	has_line 'No frame took longer than 100.00 ms.'
}

@test "the excess is per slow frame, above the cost in an ordinary one" {
	[ "$(overview '.excess[] | .function, .excess_ms' stream)" = '["Bind",40,"Think0",8,"Think1",8,"Think2",8]' ]
	run -0 ps-frames stream
	has_line '== 2 frames took longer than 40.00 ms (see --slower-than)'
	has_line '      5     80.00  96.00       24    83.33  Bind'
	has_line '   40.00  40.00      0.00         40.00  Bind'
}

@test "a partial frame is listed when the part that was seen is slow" {
	edit '$1 < 40' <stream >hung
	run -0 --separate-stderr rows ps-frames hung
	has_line '5|80.00|80.00|20|Bind'
	warned 'lower bound'
	ps-frames hung | grep -F '>=80.00'
}

@test "frames that pass between two ticks share that time" {
	for tick in {0..10}; do sample "$tick" 36 m main; done | edit '{ $3 = $1 * 4 } 1' >fast
	[ "$(overview '.whole_frames, .unseen_frames, .p50_ms, .max_ms, .slow_frames' fast)" = '[39,30,1.01,1.01,0]' ]
}

@test "dropped ticks make no hitch, and leave the time of a frame that holds them" {
	{ edit '($1 < 25 || $1 > 30) && ($1 < 50 || $1 > 62)' <stream && echo '#recorded dropped=38'; } >gaps
	run -0 --separate-stderr rows ps-frames gaps
	[ "${lines[*]:1}" = '5|80.00|96.00|18|Bind 12|272.00|64.00|16|Update' ]
	warned 'the recorder dropped 19 ticks'
}

@test "filters and disorder get a warning" {
	run -0 --separate-stderr ps-frames <(grep -v Bind stream)
	warned 'the main thread is not in 20 ticks'
	run -0 --separate-stderr ps-frames <(grep -v Work stream)
	warned 'other threads are missing'
	run -0 --separate-stderr ps-frames <(grep Update stream)
	warned 'parts of frames are missing'
	warned 'give --slower-than'
	run -0 --separate-stderr ps-frames <(grep -hv '^#' stream stream)
	warned 'out of order'
}

@test "joined captures each have their own frames and span" {
	[ "$(overview '.whole_frames, .partial_frames, .slow_frames' stream stream)" = '[38,4,4]' ]
	selected stream >once
	selected stream stream | diff - <(cat once once)
}

@test "--select passes on whole slow frames, with their span" {
	selected <stream >kept
	diff kept <(edit '$3 == 5 || $3 == 12' <stream && echo '#span ticks=40 us=160000 frames=2')
	rows ps-tally kept | grep -Fx '36|called-out|20|50.00|80.00|40.00|Bind'
	[ "$(ps-frames --select --slower-than 70 kept | grep '^#span')" = '#span ticks=24 us=96000 frames=1' ]
	run -0 --separate-stderr ps-frames --select --slower-than 100 stream
	warned 'no frame took longer than 100.00 ms'
}

@test "a long input goes through a temporary file, and leaves none" {
	hitches 40000 >long
	mkdir spool
	TMPDIR=spool run -0 rows ps-frames long
	both_hitches
	TMPDIR=spool selected --svg long.svg long | diff - <(selected stream)
	rmdir spool
	[ "$(wc -c <long.svg)" -lt 20000 ]
	grep -F '<title>called out from Bind</title>' long.svg
	TMPDIR=spool fails_with 'spool: cannot keep a temporary file' ps-frames --select long
}

@test "more stacks than memory holds change no blame" {
	hitches 400 | edit '$3 > 12 && $4 == 36 { $10 = "main;" sprintf("%8000s", "x") ";f" $1 } $3 == 399 { late = 8e4 } { $2 += late } 1' >varied
	run -0 rows ps-frames varied
	has_line '5|80.00|96.00|24|Bind'
	[[ ${lines[2]} == 398\|*\|96.00\|4\|\ *x ]]
}

@test "--boundary starts a frame when the main thread leaves the function, and says how coarse that is" {
	edit '{ $3 = "-" } 1' <stream >bare
	run -0 --separate-stderr rows ps-frames --boundary Present bare
	both_hitches
	warned 'Of the 20 seen, 0% lasted for one tick only'
	ps-frames --boundary Draw --format tsv bare 2>&1 | grep 'many were probably missed'
	[ "$(ps-frames --boundary Present --select bare | tail -n 1)" = '#span ticks=40 us=160000 frames=2' ]
	fails_with Absent ps-frames --boundary Absent bare
	fails_with 'never seen to leave main' ps-frames --boundary main bare
}

@test "with no frames the message names both ways to get them" {
	for frame in - 7; do
		edit "{ \$3 = \"$frame\" } 1" <stream >bare
		fails_with '--frame-counter ADDRESS, or give --boundary FUNCTION' ps-frames bare
	done
	run -0 --separate-stderr rows ps-frames bare stream
	both_hitches
	warned 'no frames in 1 of the 2 captures'
}

@test "--main takes another thread, no samples are no fault, and misuse is refused" {
	rows ps-frames --main 40 stream | grep -Fx '5|80.00|96.00|24|Pack'
	[ "$(overview '.slow_frames, .p50_ms' --svg empty.svg /dev/null)" = '[0,null]' ]
	run -2 ps-frames --select --format tsv stream
	run -2 ps-frames --select --svg - stream
	run -2 ps-frames --slower-than soon stream
}

@test "the picture is XML whatever the names hold" {
	need_command python3
	LC_ALL=C sed 's/Bind/<\&"]]>\x01\xff\xef\xbf\xbf\xed\xa0\x80é/; s/tid=40/& name=%00%3C%1B%FF/' stream | ps-frames --svg - >odd.svg
	run -0 python3 -X utf8 -c 'import xml.etree.ElementTree as x; print(*x.parse("odd.svg").getroot().itertext(), sep="\n")'
	has_line 'frame 5: 96.0 ms, in <&"]]>?�?���é'
	has_line Pack
}

# hunt FOLDER MS FRAMES STREAMER: the frames are the slow ones, and the streamer compresses in them.
hunt() {
	resolved "$1" >real
	ps-frames --format tsv real | tail -n +2 >slow
	[ "$(cut -f1 slow | sort -n)" = "$3" ]
	[ "$(cut -f5 slow | cut -d' ' -f1 | uniq)" = Render_BindTextures ]
	ps-frames --slower-than "$2" --select real >kept
	state=$(ps-tick --format tsv kept | awk -F'\t' -v tid="$4" '$3 == tid && !n++ { print $6, $7 }')
	wait_ms=$(ps-tally --format tsv kept | awk -F'\t' '$2 == "called-out" && $7 ~ /^Render_Bind/ { print int($6) }')
}

@test "the example's hitches are found and explained" {
	hunt "$EXAMPLE" 40 "$(seq 30 60 270)" 256
	[[ $state == Render_BindTextures*Texture_* ]]
	((wait_ms >= 45 && wait_ms <= 55))
	[ "$(ps-frames --boundary Render_Present --format tsv real | grep -c Render_BindTextures)" -eq 5 ]
}

@test "arena's hitches are found and explained" {
	need_shared
	hunt "$SHARED/corpus/arena" 80 "$(seq 45 90 1845)" 260
	[[ $state == Render_BindTextures*stbi_zlib_compress* ]]
	((wait_ms >= 150 && wait_ms <= 160))
}

@test "the example's picture is what the tool draws" {
	resolved "$EXAMPLE" | ps-frames --svg - | cmp - "$EXAMPLE/frames.svg" || {
		echo 'draw examples/lantern/frames.svg again, with ps-frames --svg'
		return 1
	}
}

# 600 frames of 16.7 ms at 10 ms a tick, each with 2.1 ms of work. Frame 300 waits 100 ms more in Bind.
vsync() {
	awk -v OFS='\t' 'BEGIN {
		for (us = 0; us < 600 * 16700 + 100000; us += 10000) {
			late = us - 300 * 16700
			stack = late >= 0 && late < 100000 ? "Bind" : (us - (late > 0) * 100000) % 16700 < 2100 ? "Update" : "Present"
			print us / 10000, us, "-", 1, "m", "0x00401000", "-", "-", 0, "main;" stack
		}
	}'
}

@test "--boundary warns when the work between calls is missed, and does not blame the joined calls" {
	vsync >light
	run -0 --separate-stderr rows ps-frames --boundary Present light
	[ "$(tail -n +2 <<<"$output" | cut -d'|' -f5)" = Bind ]
	warned 'FRAMES ARE BEING JOINED'
	warned 'work between calls of Present'
	warned 'of 607 were missed. Record with --hz 500'
	run -0 --separate-stderr selected --boundary Present light
	warned 'FRAMES ARE BEING JOINED'
	[[ $output == *Bind* && $output != *Present* ]]
	[ "$(ps-frames --boundary Present light | sed -n '/^Note/,/^$/p' | wc -L)" -le 80 ]
}
