# Prints each resolved sample's `b` flag and stack, naming functions by their start, whatever the list said.
NR == FNR {
    if ($1 !~ /\./)
        name[$2] = $1
    next
}

!/^#/ {
    count = split($10, labels, ";")
    printf "%s ", ($5 ~ /b/ ? "b" : "-")
    for (i = 1; i <= count; i++) {
        start = labels[i]
        gsub(/^FUN_0*|.*\(0x|\)$/, "", start)
        printf "%s%s", (start in name ? name[start] : labels[i]), (i < count ? ";" : "\n")
    }
}
