#!/usr/bin/env bats
# ps-profdata: reading LLVM's indexed profiles.

load ../support/common
load ../support/tables
load ../support/profdata

setup() {
    common_setup
    printf '%s\n' 'main 10 1 900 90' 'a.c:step 0xffffffffffffffff 9' >functions
}

# agrees_with SHOWN PROFILE PART: the profile gives the numbers that llvm-profdata show printed.
agrees_with() {
    sed -E '/^Statistics|^  Total number|histogram|^\t(Num|[0-9])/d
        /^(Counters|Detailed summary):$|Results:$|^Functions shown/d
        s/ +entry_first.*//; s/ \([0-9.]+%\)//; s/( percentage|%) of the total counts\./%/
        s/^\s+//; s/ +/ /g; s/^\[([0-9])/[ \1/' "$1" >wanted
    { ps-profdata --format json "$2" && ps-profdata --summary --format json "$2"; } >ours
    jq -rs --arg part "$3" -f "$ROOT/tests/support/show-profdata.jq" ours | diff wanted -
}

# patched OFFSET BYTES: a version 3 profile with those bytes, given as printf escapes.
patched() {
    profile 3 <functions >bad
    printf '%b' "$2" | dd of=bad bs=1 seek="$1" conv=notrunc status=none
}

@test "every version gives the same lines, from a pipe too" {
    for version in {1..13}; do
        run -0 rows ps-profdata < <(profile "$version" <functions)
        output_is <<'END'
#entry_count|max_count|counters|hash|name
1|900|3|0x000000000000000a|main
9|9|1|0xffffffffffffffff|a.c:step
END
    done
}

@test "TSV is the default, and text is aligned" {
    profile 7 <functions >p
    ps-profdata p | cmp - <(ps-profdata --format tsv p)
    run -0 ps-profdata --format text p
    [ "${lines[1]}" = '        1        900         3  main' ]
    run -0 ps-profdata --format text --show-all p
    has_line '        1        900         3  0x000000000000000a  main'
}

@test "real profiles of many versions give the numbers of llvm-profdata" {
    need_shared
    for file in "$SHARED"/profdata/*.profdata; do
        echo "checking $file"
        agrees_with "${file%.profdata}.show.txt" "$file" plain
    done
}

@test "a context-sensitive profile has both summaries of llvm-profdata, and its value sites" {
    need_command llvm-profdata
    printf '%s\n' :csir main 10 2 1 50 2 0 1 2 leaf:30 main:20 1 1 1 64:50 '' leaf 11 1 30 '' \
        main $((1 << 60 | 10)) 3 2 7 7 >p.proftext
    llvm-profdata merge -o p p.proftext
    show=(llvm-profdata show --all-functions --counts --ic-targets --memop-sizes --detailed-summary p
        "--detailed-summary-cutoffs=10000,$(seq -s , 100000 100000 900000),950000,990000,999000,999900,999990,999999")
    agrees_with <("${show[@]}") p plain
    agrees_with <("${show[@]}" --showcs) p context-sensitive
    run -0 rows ps-profdata --summary p
    has_line 'header|kind|-|context-sensitive|-'
}

@test "entry counts show only where the first counter is one" {
    entries() { profile 13 "$@" <functions | ps-profdata | cut -f 1 | paste -sd ' '; }
    [ "$(entries 56)" = '#entry_count - -' ]
    [ "$(entries 56 58)" = '#entry_count 1 9' ]
    [ "$(entries 56 58 60)" = '#entry_count - -' ]
    [ "$(entries 60)" = '#entry_count - -' ]
}

@test "the summary has the totals and cutoffs worked out by hand, without hot marks" {
    echo 'marked 1 18446744073709551615 5' >>functions
    profile 10 <functions >p
    run -0 rows ps-profdata --summary p
    for line in 'functions|-|2|-' 'blocks|-|4|-' 'max_function_count|-|9|-' 'max_block_count|-|900|-' \
        'max_internal_count|-|900|-' 'total_count|-|1000|-' 'min_count|90|900|1' 'min_count|95|90|2' \
        'min_count|99|90|2' 'min_count|99.9999|9|3'; do
        has_line "plain|$line"
    done
    [ "$(ps-profdata --format json p | jq -c '.rows[2] | [.mark, .entry_count, .max_count]')" = '["hot",null,null]' ]
}

@test "counts are exact to 64 bits, and a total past them is not shown" {
    profile 11 <<<'f 1 18446744073709551613 1' >p
    [ "$(ps-profdata --format json p | jq -c '.rows[0] | [.counts, .bitmap]')" = \
        '[["18446744073709551613","1"],[7,255]]' ]
    run -0 rows ps-profdata --summary p
    has_line 'plain|total_count|-|18446744073709551614|-'
    has_line 'plain|min_count|99.9999|18446744073709551613|1'
    profile 11 <<<'f 1 18446744073709551613 3' >p
    run -0 --separate-stderr rows ps-profdata --summary p
    [ "${lines[-1]}" = 'plain|total_count|-|-|-' ]
    warned 'more than 64 bits'
}

@test "a profile without functions is no fault" {
    profile 9 </dev/null >p
    [ "$(ps-profdata --format json p | jq -c .rows)" = '[]' ]
    run -0 rows ps-profdata --summary p
    has_line 'plain|min_count|50|0|0'
}

@test "a name stays text" {
    printf 'a\033"\377 1 1\n' | PYTHONIOENCODING=utf-8:surrogateescape profile 7 >p
    [ "$(ps-profdata p | tail -n 1 | cut -f 5)" = $'a?"\xef\xbf\xbd' ]
    [ "$(ps-profdata --format json p | jq -a '.rows[0].name')" = '"a?\"\ufffd"' ]
}

@test "each other format is refused by name" {
    fails_with 'raw profile (.profraw)' ps-profdata <(printf '\x81rforpl\xff\10\0\0\0')
    fails_with 'raw profile (.profraw)' ps-profdata <(printf '\x81Rforpl\xff\10\0\0\0')
    fails_with 'text profile' ps-profdata <(printf '\xef\xbb\xbf:ir\r\nmain\r\n10\r\n1\r\n1\r\n')
    fails_with 'gzip' ps-profdata <(profile 7 <functions | gzip)
    fails_with 'stream of samples' ps-profdata <(echo '#profstream 1')
    fails_with 'byte 0: the file is empty' ps-profdata /dev/null
    fails_with 'magic number' ps-profdata /dev/zero
    fails_with 'byte 8: version 14 is too new' ps-profdata <(profile 14 <functions)
    patched 24 '\1'
    fails_with 'bad: byte 24: unknown hash type 1' ps-profdata bad
    truncate -s 1G bad
    fails_with 'limit of 512 MiB' ps-profdata bad
    run -2 ps-profdata bad bad
}

# The profile has its bucket at 40, main at 42 with its record at 70, a.c:step at 118, and the index at 184.
@test "damage, and counts far past the file's size, are named with their offset" {
    huge='\377\377\377\377\377\377\377\177'
    while IFS='|' read -r offset bytes message; do
        patched "$offset" "$bytes"
        fails_with "$message" ps-profdata bad
    done <<END
32|\0|byte 40: damaged hash table: the header puts the index before
32|\140|byte 42: damaged hash table: a function runs into the index
32|$huge|byte 182: damaged hash table: a bucket is empty
50|$huge|byte 208: the file ends short of the function at byte 42
58|$huge|byte 208: the file ends short of the function at byte 42
78|$huge|byte 70: damaged hash table: a function's counters
110|\0|byte 70: damaged hash table: a function's value sites
114|\377\377\377\377|byte 70: damaged hash table: a function's value sites
184|$huge|byte 208: the file ends short of the index at byte 184
184|\0|byte 184: damaged hash table: the number of buckets
192|$huge|byte 192: damaged hash table: the index miscounts
200|\51|byte 200: damaged hash table: the index and the buckets disagree
END
}

@test "a file cut at any byte gets that offset" {
    profile 13 63 <<<'f 1 2' >p
    ps-profdata p
    size=$(wc -c <p)
    # shellcheck disable=SC2016 # the inner shell, which is faster than bats, expands them
    bash -o pipefail -c 'for ((n = 0; n < $1; n++)); do head -c $n p | ps-profdata; echo $? >&2; done' - "$size" \
        2>&1 >/dev/null | sed -E 's/: the file (is empty|ends short of .*)//' >got
    diff got <(seq 0 $((size - 1)) | sed 's/.*/ps-profdata: stdin: byte &\n1/')
}

@test "the functions before a cut are delivered, but no summary of them" {
    profile 3 <functions >short
    truncate -s 150 short
    run -1 --separate-stderr rows ps-profdata short
    [ "${lines[*]:1}" = '1|900|3|0x000000000000000a|main' ]
    run -1 --separate-stderr ps-profdata --summary short
    [ -z "$output" ]
}
