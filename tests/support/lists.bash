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
        rows_as "$1" "${3:-}"
}

# rows_as FORMAT [unsized]: the same for rows of start, size and name, in decimal and parted by tabs.
rows_as() {
    awk -F '\t' -v format="$1" -v sized="$([[ ${2:-} ]] || echo 1)" '
        NR == 1 && format == "ghidra" { print "\"Name\",\"Location\"" (sized ? ",\"Function Size\"" : "") }
        NR == 1 && format == "symbols" { print "\"Name\",\"Location\",\"Type\",\"Namespace\"" }
        NR == 1 && format == "ida-map" { print "\n  Address         Publics by Value\n" }
        NR == 1 && format == "msvc" { print " game\n\n  Address  Publics by Value  Rva+Base  Lib:Object\n" }
        NR == 1 && format == "breakpad" { print "MODULE windows x86 0 game.pdb" }
        NR == 1 && format == "csv" { print "size|type|address|name" }
        NR == 1 && format == "gnu-map" { print "Linker script and memory map\n\n.text 0x00401000 0x100000" }
        NR == 1 && format == "lld-map" {
            print "Address  Size     Align Out     In      Symbol\n00001000 10000000    16         a.obj:(.text)"
        }
        NR == 1 && format == "idc" { print "#include <idc.idc>\nstatic main() {" }
        NR == 1 && format == "xml" { print "<?xml version=\"1.0\"?>\n<PROGRAM IMAGE_BASE=\"00400000\"><FUNCTIONS>" }
        NR == 1 && format == "watcom" {
            print "Open Watcom Linker Version 1.9\n\nSegment Class Group Address Size"
            print "_TEXT CODE AUTO 00401000 10000000\n+--+\nAddress Symbol\nModule: a.obj(a.c)"
        }
        NR == 1 && format == "il2cpp" { printf "{\"ScriptMethod\": [" }
        NR == 1 && format == "array" { printf "[" }
        NR == 1 && format == "x64dbg" { printf "{\"functions\": [" }
        { va = $1; size = sized ? $2 : 0; name = $3; rva = va - 4194304; offset = rva - 4096 }
        format == "ghidra" { printf "\"%s\",\"%08x\"%s\n", name, va, sized ? ",\"" size "\"" : "" }
        format == "symbols" { printf "\"%s\",\"%08x\",\"Function\",\"Global\"\n", name, va }
        format == "ida-map" { printf " 0001:%08X       %s\n", offset, name }
        format == "ida" { printf "%s\t.text\t%08X\t%s\t\t\tR\t.\n", name, va, sized ? sprintf("%08X", size) : "" }
        format == "msvc" { printf " 0001:%08x       %-26s %08x f   game.obj\n", offset, name, va }
        format == "nm" { printf "%08x %sT %s\n", va, sized ? sprintf("%08x ", size) : "", name }
        format == "breakpad" && sized { printf "FUNC %x %x 0 %s\n", rva, size, name }
        format == "breakpad" && !sized { printf "PUBLIC %x 0 %s\n", rva, name }
        format == "perf" { printf "%x %x %s\n", va, size, name }
        format == "decimal" { printf "%08x %d %s\n", va, size, name }
        format == "ends" { printf "%08x %08x %s\n", va, va + size, name }
        format == "csv" { printf "%s|function|%08x|%s\n", sized ? size : "", va, name }
        format == "bare-csv" { printf "\"%s\",0x%x%s\n", name, va, sized ? sprintf(",0x%x,0x%x", rva, size) : "" }
        format == "gnu-map" { printf "                0x%08x                %s\n", va, name }
        format == "lld-map" { printf "%08x %08x     0                 %s\n", rva, size, name }
        format == "objdump" { printf "%08x g     F .text\t%08x              %s\n", va, size, name }
        format == "radare" { printf "0x%08x    1 %-12d sym.%s\n", va, size, name }
        format == "dtk" { printf "%s = .text:0x%08X; // type:function size:0x%X\n", name, va, size }
        format == "symbol-script" { printf "%s %08X f%s\n", name, va, sized ? sprintf(" end=%08X", va + size) : "" }
        format == "watcom" { printf "%08x+      %s\n", va, name }
        format == "typed" { printf "%s FUNC32 0x%08x 0x%x\n", name, va, size }
        format == "il2cpp" { printf "%s{\"Address\": %d, \"Name\": \"%s\"}\n", comma, rva, name }
        format == "address" { printf "0x%08x %s\n", va, name }
        format == "idc" && sized { printf "\tadd_func(0X%X, 0X%X);\n", va, va + size }
        format == "idc" { printf "\tset_name(0X%X, \"%s\");\n", va, name }
        format == "xml" {
            gsub(/&/, "\\&amp;", name)
            gsub(/</, "\\&lt;", name)
            printf "<FUNCTION ENTRY_POINT=\"%08x\" NAME=\"%s\">\n", va, name
            printf "  <ADDRESS_RANGE START=\"%08x\" END=\"%08x\" />\n</FUNCTION>\n", va, va + size - 1
        }
        format == "array" { printf "%s{\"addr\": \"0x%x\", \"size\": %d, \"name\": \"%s\"}\n", comma, va, size, name }
        format == "x64dbg" {
            entry = comma "{\"module\": \"game.exe\", \"manual\": true, "
            printf "%s\"start\": \"0x%X\", \"end\": \"0x%X\"}\n", entry, rva, rva + size - 1
            labels[NR] = sprintf("%s\"address\": \"0x%X\", \"text\": \"%s\"}", entry, rva, name)
        }
        { comma = "," }
        END {
            if (format == "idc") print "}"
            if (format == "xml") print "</FUNCTIONS></PROGRAM>"
            if (format == "array") print "]"
            if (format == "il2cpp") print "], \"Addresses\": [" rva "]}"
            if (format != "x64dbg") exit
            print "], \"labels\": ["
            for (i = 1; i <= NR; i++) print labels[i]
            print "]}"
        }'
}

# each_list FOLDER COMMAND...: runs the command with the file `list` in each format, with and without sizes.
each_list() {
    local kind
    for kind in {ghidra,ida,nm,breakpad,perf,json}:{,unsized} {symbols,ida-map,msvc}:unsized \
        {decimal,ends,csv,bare-csv,objdump,radare,dtk,symbol-script,idc,xml,array,x64dbg,typed}: \
        {bare-csv,gnu-map,lld-map,address,idc,watcom,il2cpp}:unsized; do
        echo "checking $kind"
        list_as "${kind%:*}" "$1" "${kind#*:}" >list
        "${@:2}"
    done
}
