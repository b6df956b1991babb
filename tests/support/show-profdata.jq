# Restates the JSON of ps-profdata, records and then summary, in the words of llvm-profdata show.
def sites($kind): .value_sites[] | select(.kind == $kind);
def results($kind): sites($kind) | .index as $index | .values[] | "[ \($index), \(.name // .value), \(.count) ]";
def total($field): .rows[] | select(.field == $field) | .value;

(.[0] | .overview.kind as $kind | .rows[] | select(.context_sensitive == ($part != "plain")) |
    "\(.name):",
    "Hash: \(.hash)",
    "Counters: \(.counters)",
    if $kind == "front-end" then "Function count: \(.entry_count)" else empty end,
    "Indirect Call Site Count: \([sites("indirect-call")] | length)",
    ([sites("memop-size")] | select(length > 0) | "Number of Memory Intrinsics Calls: \(length)"),
    "Block counts: [\(.counts[if $kind == "front-end" then 1 else 0 end:] | join(", "))]",
    results("indirect-call"),
    results("memop-size")),
(.[1] | .rows |= map(select(.part == $part)) |
    "Instrumentation level: \(if .overview.kind == "front-end" then "Front-end" else "IR" end)",
    "Total functions: \(total("functions"))",
    "Maximum function count: \(total("max_function_count"))",
    "Maximum internal block count: \(total("max_internal_count"))",
    "Total number of blocks: \(total("blocks"))",
    "Total count: \(total("total_count"))",
    (.rows[] | select(.cutoff) | "\(.blocks) blocks with count >= \(.value) account for \(.cutoff)%"))
