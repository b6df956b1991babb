# Judges resolved samples against the stacks that a program of tests/stacks/programs printed.
# The files are `nm -C` of the program before it was stripped, what it printed, and the stream.
# The status is 1 for a wrong stack, and 2 if all are right but some leaf has no sample.

function function_at(label,    start) {
    start = label
    gsub(/^FUN_0*|.*\(0x|\)$/, "", start)
    return start in name ? name[start] : label
}

FILENAME == ARGV[1] {
    if ($2 !~ /^[TtWw]$/ || $3 ~ /^[.]|^__/)
        next
    start = $1
    sub(/^0+/, "", start)
    symbol = $3
    gsub(/^_|[(@].*/, "", symbol)
    name[start] = symbol
    next
}

FILENAME == ARGV[2] {
    sub(/\r$/, "")
    depth = split($0, frames, ";")
    wanted[frames[depth]] = $0
    leaves++
    next
}

# A sample that is taken while the C library is being mapped may lack its words.
/^#module .* name=(libc.so.6|msvcrt.dll) / { has_library = 1 }

has_library && split($0, fields, "\t") >= 10 {
    depth = split(fields[10], labels, ";")
    leaf = function_at(labels[depth])
    # A leaf that waits, as for a page of memory, is read without its frame pointer. A recorder that is kept
    # from a processor may read a stack late, and says so. Each leaf must still have a sample that is neither.
    if (!(leaf in wanted) || fields[5] ~ /[wd]/)
        next
    # The frames of libraries, and those of the C runtime outside main, differ between systems.
    stack = ""
    for (i = 1; i <= depth; i++) {
        own = function_at(labels[i])
        if (own == "main")
            stack = own
        else if (labels[i] !~ /^[^ (]+!/)
            stack = stack (stack == "" ? "" : ";") own
    }
    seen[leaf]++
    if (stack != wanted[leaf] || fields[5] ~ /b/)
        wrong[fields[5] " " stack " <- " fields[10]]++
}

END {
    for (leaf in wanted) {
        if (!seen[leaf]) {
            print "no sample in " leaf
            status = 2
        }
    }
    if (!leaves)
        wrong["the program printed no stack"]++
    for (mistake in wrong) {
        print wrong[mistake] " times: " mistake
        status = 1
    }
    exit status
}
