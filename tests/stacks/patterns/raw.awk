# Turns samples written with labels into a raw stream, and their true stacks into the file `wanted`.
function address_of(label) {
    if (label in at)
        return at[label]
    print "no label " label >"/dev/stderr"
    exit 1
}

function function_of(label) {
    sub(/\..*/, "", label)
    return label
}

NR == FNR { at[$1] = $2; next }

FNR == 1 {
    print "#profstream 1"
    print "#thread tid=1" (start == "unknown" ? "" : " start=0x" address_of(start))
}

{
    if ($NF == ".")
        NF--
    else
        $0 = $0 " run." function_of($NF) " entry.ret"
    ip = $1 == "dll" ? "7b601234\tkernel32.dll+0x1234" : address_of($1) "\t-"
    stack = $1 == "dll" ? "[kernel32.dll]" : function_of($1)
    printf "%d\t%d\t-\t1\t%s\t0x%s\t%s", FNR, FNR * 1000, flags, ip, (NF > 1 ? "" : "-")
    for (i = 2; i <= NF; i++) {
        label = offset = $i
        sub(/^[^@]*/, "", offset)
        sub(/@.*/, "", label)
        if (!sub(/^~/, "", label))
            stack = function_of(label) ";" stack
        printf "%s%s%s", (i > 2 ? "," : ""), address_of(label), offset
    }
    print "\t-\t-"
    print "- " stack >"wanted"
}
