# Rewrites an export's functions in each list format: `load ../support/lists`.

# list_as FORMAT FOLDER [unsized]: FOLDER is a capture's, whose code starts at 0x401000 in its first section.
list_as() {
    local export=$2/exports/${2##*/}.functions.jsonl
    if [[ $1 == json ]]; then
        jq -c "if \"${3:-}\" == \"\" then . else del(.size) end" "$export"
        return
    fi
    jq -r 'def hex: ltrimstr("0x") | explode | reduce .[] as $c (0; . * 16 + $c - (if $c > 57 then 87 else 48 end));
        select(.kind == "function") | [(.va | hex), .size, .name] | @tsv' "$export" |
        awk -F '\t' -v format="$1" -v sized="$([[ ${3:-} ]] || echo 1)" '
        NR == 1 && format == "ghidra" { print "\"Name\",\"Location\"" (sized ? ",\"Function Size\"" : "") }
        NR == 1 && format == "symbols" { print "\"Name\",\"Location\",\"Type\",\"Namespace\"" }
        NR == 1 && format == "ida-map" { print "\n  Address         Publics by Value\n" }
        NR == 1 && format == "msvc" { print " game\n\n  Address  Publics by Value  Rva+Base  Lib:Object\n" }
        NR == 1 && format == "breakpad" { print "MODULE windows x86 0 game.pdb" }
        { va = $1; size = sized ? $2 : 0; name = $3; rva = va - 4194304; offset = rva - 4096 }
        format == "ghidra" { printf "\"%s\",\"%08x\"%s\n", name, va, sized ? ",\"" size "\"" : "" }
        format == "symbols" { printf "\"%s\",\"%08x\",\"Function\",\"Global\"\n", name, va }
        format == "ida-map" { printf " 0001:%08X       %s\n", offset, name }
        format == "ida" { printf "%s\t.text\t%08X\t%s\t\t\tR\t.\n", name, va, sized ? sprintf("%08X", size) : "" }
        format == "msvc" { printf " 0001:%08x       %-26s %08x f   game.obj\n", offset, name, va }
        format == "nm" { printf "%08x %sT %s\n", va, sized ? sprintf("%08x ", size) : "", name }
        format == "breakpad" && sized { printf "FUNC %x %x 0 %s\n", rva, size, name }
        format == "breakpad" && !sized { printf "PUBLIC %x 0 %s\n", rva, name }
        format == "perf" { printf "%x %x %s\n", va, size, name }'
}

# each_list FOLDER COMMAND...: runs the command with the file `list` in each format, with and without sizes.
each_list() {
    local kind
    for kind in {ghidra,ida,nm,breakpad,perf,json}:{,unsized} {symbols,ida-map,msvc}:unsized; do
        echo "checking $kind"
        list_as "${kind%:*}" "$1" "${kind#*:}" >list
        "${@:2}"
    done
}
