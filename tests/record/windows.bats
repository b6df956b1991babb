#!/usr/bin/env bats
# ps-record.exe, under Wine.
# Seconds: 20

load ../support/common
load ../support/tables
load ../support/wine

setup_file() {
	have_wine || return 0
	wine_start
	wine_build_recorders
	i686-w64-mingw32-gcc -O2 -municode -o "$BATS_FILE_TMPDIR/32.exe" "$ROOT/tests/record/targets/guest.c"
	x86_64-w64-mingw32-gcc -O2 -municode -o "$BATS_FILE_TMPDIR/64.exe" "$ROOT/tests/record/targets/guest.c"
}

teardown_file() {
	wine_end
}

setup() {
	need_wine
	common_setup
	recorder=(wine "$BUILD/bin/ps-record.exe")
	guest=guest$BASHPID-$RANDOM.exe
	cp "$BATS_FILE_TMPDIR/32.exe" "$guest"
}

teardown() {
	touch "$BATS_TEST_TMPDIR"/{arrive,leave,stop}
	[[ -z ${player-} ]] || timeout 10 tail -s 0.05 --pid="$player" -f /dev/null || kill "$player"
}

# await FILE PATTERN
await() {
	# shellcheck disable=SC2016 # the inner shell expands them
	timeout "${PATIENCE:-60}" bash -o pipefail -c 'until grep -qs "$2" "$1"; do sleep 0.05; done' - "$@"
}

# await_samples TID COUNT
await_samples() {
	# shellcheck disable=SC2016 # the inner shell expands them
	timeout "${PATIENCE:-60}" bash -o pipefail -c \
		'until (($(cut -sf 4 raw | grep -cx "$1") >= $2)); do sleep 0.05; done' - "$@"
}

start_guest() {
	wine "$guest" "$1" >/dev/null 2>&1 3>&- &
	player=$!
	await pid .
	pid=$(<pid)
}

# A thread left suspended would never see the file.
guest_runs_on() {
	touch stop
	timeout 60 tail -s 0.05 --pid="$player" -f /dev/null
	wait "$player"
}

@test "the recorders need only the system's libraries" {
	run -0 x86_64-w64-mingw32-objdump -p "$BUILD"/bin/ps-record{,64}.exe
	[ "$(awk '/DLL Name/ { print tolower($3) }' <<<"$output" | sort -u | xargs)" = \
		'advapi32.dll bcrypt.dll kernel32.dll msvcrt.dll ntdll.dll' ]
}

@test "Windows will not divert the recorder's files, nor hide addresses above 2 GiB from it" {
	run -0 x86_64-w64-mingw32-objdump -p "$BUILD/bin/ps-record.exe"
	[[ $output == *'large address aware'* ]]
	i686-w64-mingw32-windres "$BUILD/bin/ps-record.exe" | grep RT_MANIFEST
	grep -aq '<requestedExecutionLevel level="asInvoker"' "$BUILD/bin/ps-record.exe"
}

@test "a stack is read from above its guard page" {
	start_guest perch
	word=$(i686-w64-mingw32-nm "$guest" | sed -n 's/^0*\(.*\) t _perch@4$/\1/p')@1100
	"${recorder[@]}" -p "$pid" -o raw 3>&- &
	await raw "$word"
	guest_runs_on
	wait $!
}

@test "the recorder ends with a program that exits while a thread is on a stack of its own" {
	for _ in {1..8}; do
		timeout 30 "${recorder[@]}" --hz 1000 -o raw -- "$guest" flee
	done
}

@test "a recorder that is killed leaves no thread suspended" {
	start_guest outlive
	for _ in {1..5}; do
		rm -f raw
		"${recorder[@]}" -p "$pid" --hz 1000 -o raw 3>&- &
		await raw '^[1-9]'
		kill -KILL $!
		wait $! || [ $? -eq 137 ]
	done
	guest_runs_on
}

@test "with Windows 11's calls, a thread that has not moved is sampled without being suspended" {
	make -s -C "$ROOT" BUILD="$PWD" "$PWD/bin/ps-record.exe" \
		WINDOWS_CFLAGS='-Wl,--wrap=ps_win32_find tests/record/targets/windows11.c'
	start_guest mixed
	wine bin/ps-record.exe -p "$pid" -o raw 2>said 3>&- &
	await raw '^[1-9][0-9][0-9]'
	guest_runs_on
	wait $!
	# figures FUNCTION: its thread's suspensions, samples, waiting samples and new waits.
	figures() {
		local start tid
		start=$(i686-w64-mingw32-nm "$guest" | sed -n "s/^0*\(.*\) t _$1@4\$/\1/p")
		tid=$(sed -n "s/^#thread tid=\([0-9]*\) start=0x$start.*/\1/p" raw)
		awk -v tid="$tid" '$1 == "suspended" && $2 == tid { stops = $3 }
			/^[0-9]/ && $4 == tid { all++; waits += $5 ~ /w/; new += $5 ~ /r/ }
			END { print stops + 0, all + 0, waits + 0, new + 0 }' said raw
	}
	read -r stops all waits new < <(figures sleep_for_ever)
	((stops > 0 && stops < all / 4 && waits > all / 2 && new < all / 4))
	read -r stops all waits new < <(figures labour)
	((all > 50 && stops >= all && waits < all / 4))
}

@test "DLLs that take turns at one address keep their own names, or are in doubt" {
	local name compile=(i686-w64-mingw32-gcc -O1 -fno-optimize-sibling-calls)
	"${compile[@]}" -o "$guest" "$ROOT/tests/record/harm/code.c"
	for name in red ivy sky; do
		SOURCE_DATE_EPOCH=1 "${compile[@]}" -shared -Wl,--image-base,0x20000000 "-DNAME=$name" -DSTEPS=20000000 \
			-o "$name.dll" "$ROOT/tests/record/harm/plugin.c"
	done
	"${recorder[@]}" --hz 1000 -o raw -- "$guest" plugins 3>&- &
	player=$!
	await raw '^[4-9][0-9][0-9]'
	guest_runs_on
	awk -F '\t' '$5 !~ /d/' raw | ps-resolve -a | grep -oE 'use_[a-z]+ [^;]*;(red|ivy|sky)[.]dll' |
		sed 's/ .*;/ /' | sort -u >pairs
	diff pairs - <<<$'use_ivy ivy.dll\nuse_red red.dll\nuse_sky sky.dll'
}

@test "a thread that its program has suspended is waiting" {
	start_guest pause
	"${recorder[@]}" -p "$pid" --duration 0.2 -o raw
	guest_runs_on
	start=$(i686-w64-mingw32-nm "$guest" | sed -n 's/^0*\(.*\) t _labour@4$/\1/p')
	tid=$(sed -n "s/^#thread tid=\([0-9]*\) start=0x$start.*/\1/p" raw)
	[ "$(awk -F '\t' -v tid="$tid" '$4 == tid { print $5 }' raw | sort -u)" = w ]
}

@test "a process id must be exact, though Windows ignores its two lowest bits" {
	start_guest play
	fails_with "there is no process $((pid + 1))" "${recorder[@]}" -p "$((pid + 1))" --duration 0.1
}

@test "messages reach a console in Unicode, and a file in UTF-8" {
	need_command script
	run -1 timeout 60 script -qec "LC_ALL=C.UTF-8 wine '$BUILD/bin/ps-record.exe' -- é-игра.exe" /dev/null </dev/null
	[[ $output == *é-игра.exe* ]]
	LC_ALL=C.UTF-8 fails_with 'cannot run é-игра.exe' "${recorder[@]}" -- é-игра.exe
}

@test "headers are found after a long DOS stub" {
	i686-w64-mingw32-gcc -O2 -municode -Wl,--file-alignment=0x4000,--section-alignment=0x4000 -o near.exe \
		"$ROOT/tests/record/targets/guest.c"
	cp near.exe "$guest"
	dd if=near.exe of="$guest" bs=128 skip=1 seek=$((0x3000 / 128)) count=16 conv=notrunc status=none
	printf '\0\x30' | dd of="$guest" bs=1 seek=$((0x3c)) conv=notrunc status=none
	start_guest play
	"${recorder[@]}" -p "$pid" --duration 0.2 --dump dumps -o raw
	guest_runs_on
	ps-functions --image "dumps/$guest" | grep ' wmain$'
}

@test "a command gets its arguments unchanged, and its output stays out of the stream" {
	run -0 --separate-stderr "${recorder[@]}" -- "$guest" echo 'a b' '' 'say "hi"' "c:\\my dir\\" 'x\"y' 'é*'
	warned '[a b][][say "hi"][c:\my dir\][x\"y][é*]'
	warned 'exited with status 0'
	[[ $output != *'[a b]'* ]]
}

@test "threads and libraries come and go, with UTF-8 names and paths that the host can open" {
	mv "$guest" 'jeu é.exe'
	"${recorder[@]}" -- 'jeu é.exe' churn >raw 2>said 3>&- &
	player=$!
	await raw '^[0-9]'
	touch arrive
	await raw 'name=version.dll'
	await said 'main [0-9]* '
	read -r _ visitor _ library _ main _ <said
	await raw "^#thread tid=$visitor .*name="
	await_samples "$visitor" 20
	touch leave
	await raw "^#exit tid=$visitor "
	await_samples "$main" $(($(cut -sf 4 raw | grep -cx "$main") + 2))
	guest_runs_on
	grep -q "^#capture sha256=$(sha256sum <'jeu é.exe' | cut -c-64) .*bits=32 .*main=$main " raw
	start=$(i686-w64-mingw32-nm 'jeu é.exe' | sed -n 's/^0*\(.*\) t _visitor@4$/\1/p')
	grep -qx "#thread tid=$visitor start=0x$start name=café%20crew" raw
	path=$(sed -n 's/^#module .* name=jeu%20é.exe path=//p' raw)
	[ "${path//%20/ }" -ef 'jeu é.exe' ]
	path=$(sed -n 's/^#module .* name=ntdll.dll path=//p' raw)
	i686-w64-mingw32-objdump -f "${path//%20/ }" | grep pei-i386
	sed '1,/^[0-9]/d' raw | grep "^#module base=$(printf '0x%x' "0x$library") .*name=version.dll"
	sed "1,/^#exit tid=$visitor /d" raw | cut -sf4 | sort -u | diff - <(echo "$main")
	awk -F'\t' -v tid="$visitor" '$4 == tid { all++; waits += $5 ~ /w/ } END { exit waits <= all / 2 }' raw
	run -1 grep -c $'\r' raw
}

@test "-p attaches for the duration, reads the frame counter, and leaves the program running" {
	start_guest play
	counter=$(i686-w64-mingw32-nm "$guest" | awk '$3 == "_frames" { print $1 }')
	"${recorder[@]}" -p "$pid" --duration 1.5 --frame-counter "0x$counter" -o 'trace é'
	ps-resolve 'trace é' | ps-tally --format json |
		jq -e '.overview | .ms_per_frame > 8 and .ms_per_frame < 12 and .captures[0].recorded.seconds >= 1.5'
	guest_runs_on
}

@test "--exe finds a running program in any letter case, and Ctrl-C ends with all samples written" {
	start_guest play
	env --default-signal=INT "${recorder[@]}" --exe "${guest^^}" --hz 1000 >raw 3>&- &
	await raw '^[1-9][0-9]'
	kill -INT $!
	wait $!
	grep '^#capture .* attached=1' raw
	tail -n 1 raw | grep "^#recorded .* kept=$(grep -vc '^#' raw) dropped=0 "
	guest_runs_on
}

@test "--exe follows a launcher that has left, and says when it started no such program" {
	cp "$guest" launcher.exe
	"${recorder[@]}" --exe "$guest" -- launcher.exe launch "$guest churn" >raw 3>&- &
	player=$!
	await raw '^[0-9]'
	touch arrive leave
	guest_runs_on
	run -1 grep attached= raw
	grep -m 1 '^#module' raw | grep -F "name=$guest"
	fails_with "ended without starting $guest" "${recorder[@]}" --exe "$guest" -- launcher.exe echo
}

@test "a reader that leaves ends the recording silently, and the program runs on" {
	start_guest play
	status=0
	timeout 60 "${recorder[@]}" -p "$pid" 2>said | head -n 1 >first || status=$?
	[[ $status == 1 && $(<first) == '#profstream 1' ]]
	[ ! -s said ]
	guest_runs_on
}

@test "the wrong recorder names the right one" {
	cp "$BATS_FILE_TMPDIR/64.exe" wide.exe
	fails_with '64-bit program; record it with ps-record64.exe' "${recorder[@]}" -- wide.exe echo
	fails_with '32-bit program; record it with ps-record.exe' wine "$BUILD/bin/ps-record64.exe" -- "$guest" echo
}

@test "a refusal names the cause and the remedy" {
	fails_with 'cannot run missing.exe' "${recorder[@]}" -- missing.exe
	fails_with 'nowhere/raw: cannot write' "${recorder[@]}" -o nowhere/raw -- "$guest" echo
	start_guest forbid
	fails_with 'access is denied' "${recorder[@]}" -p "$pid" --duration 0.1
	warned 'as administrator'
}

@test "--last keeps only the last moments, and they resolve" {
	start_guest play
	"${recorder[@]}" -p "$pid" --last 0.2 --duration 1.5 -o raw
	guest_runs_on
	awk -F '\t' '!/^#/ { if (!n++) { first = $1; from = $2 } to = $2 } END { exit !(first > 0 && to - from <= 200000) }' raw
	grep "^#recorded .* kept=$(grep -vc '^#' raw) .* last_us=200000" raw
	ps-resolve raw | ps-fold | grep -E 'wmain|play'
}
