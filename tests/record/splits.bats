#!/usr/bin/env bats
# The whole pipeline, on a stripped program with no frame pointers or unwind tables whose profile is known.
# A run lasts until 2,000 ticks have been kept. Of 1,400 samples, five points are four standard deviations.
# Seconds: 40

load ../support/common
load ../support/wine

setup_file() {
	wine_start
	wine_build_recorders
}

teardown_file() {
	wine_end
}

# build TOOL_PREFIX PROGRAM FLAG...: builds the program, and keeps the symbols of its unstripped twin.
build() {
	"$1gcc" -O2 -fomit-frame-pointer -fno-asynchronous-unwind-tables -fno-unwind-tables "${@:3}" \
		-o "twin-$2" "$ROOT/tests/record/targets/splits.c"
	"$1strip" -o "$2" "twin-$2"
	"$1nm" "twin-$2" >symbols
}

label_of() {
	printf 'FUN_%08x' "0x$(awk -v name="$1" '$3 == name || $3 == "_" name { print $1 }' symbols)"
}

# near WANTED PART WHOLE WHAT: the share is within five points, of enough samples.
near() {
	echo "$4: $2 of $3, wanted $1%"
	(($3 >= 1400 && $2 * 100 >= ($1 - 5) * $3 && $2 * 100 <= ($1 + 5) * $3))
}

# samples TABLE NAME: the row's count.
samples() {
	jq --arg table "$1" --arg name "$2" \
		'[.rows[] | select(.table == $table and .name == $name).samples] | add // 0' tally
}

# recovers_splits RECORDER...
recovers_splits() {
	"$@" | awk -F'\t' '$5 ~ /m/ && ++n == 2000 { printf "" >"enough" } 1' | ps-resolve --image "${*: -1}" | tee resolved | ps-tally --format json >tally
	local leaf
	leaf=$(samples self "$(label_of leaf)")
	near 70 "$(grep -c "$(label_of heavy);$(label_of leaf)\$" resolved)" "$leaf" 'leaf under heavy'
	near 30 "$(grep -c "$(label_of light);$(label_of leaf)\$" resolved)" "$leaf" 'leaf under light'
	near 70 "$(samples inclusive "$(label_of heavy)")" "$leaf" 'heavy, inclusive'

	# How long the second thread waits depends on the machine's load, but where it waits does not.
	awk -F '\t' -v rest="$(label_of rest)" -v work="$(label_of work)\$" '
		$5 ~ /m/ { next }
		$5 ~ /w/ { rested += index($10, rest) > 0 }
		$5 !~ /w/ { worked += $10 ~ work }
		END { print rested, worked; exit !(rested > 0 && worked > 0) }' resolved
}

@test "both splits are recovered from an x86-64 program" {
	build '' splits -pthread
	recovers_splits ps-record --hz 500 -- ./splits
}

@test "both splits are recovered from an i386 program" {
	gcc -m32 -x c -o empty - <<<'int main(void) { return 0; }' && ./empty || skip 'gcc-multilib is not installed'
	build '' splits -pthread -m32
	recovers_splits ps-record --hz 500 -- ./splits
}

@test "both splits are recovered from a PE32 program under Wine, recorded from Linux" {
	need_wine
	build i686-w64-mingw32- splits.exe
	recovers_splits ps-record --hz 500 -- wine splits.exe
}

@test "both splits are recovered from a PE32 program by ps-record.exe" {
	need_wine
	build i686-w64-mingw32- splits.exe
	recovers_splits wine "$BUILD/bin/ps-record.exe" --hz 500 -- splits.exe
}

@test "both splits are recovered from a PE32+ program by ps-record64.exe" {
	need_wine
	build x86_64-w64-mingw32- splits.exe
	recovers_splits wine "$BUILD/bin/ps-record64.exe" --hz 500 -- splits.exe
}
