# Programs built at test time, and samples of them whose true stacks come from binutils: `load ../support/images`.

# build COMPILER OUTPUT FLAG...: compile standard input.
build() {
    need_command "$1"
    "$1" -O2 -fomit-frame-pointer -fno-inline -fno-ipa-cp -o "$2" -x c - -x none "${@:3}"
}

# start_of FILE FUNCTION: in bare hex.
start_of() {
    nm "$1" | sed -nE "s/^0*([0-9a-f]+) [Tt] _?$2\$/\\1/p"
}

# return_in FILE FUNCTION: the address after its last call.
return_in() {
    objdump -d --no-show-raw-insn "$1" | sed -nE "/<_?$2>:/,/^\$/p" |
        awk 'after { found = $1 } { after = $2 == "call" } END { sub(":", "", found); print found }'
}

# sample IP WORD...: a raw line.
sample() {
    local IFS=,
    printf '1\t0\t-\t1\tm\t0x%08x\t-\t%s\t-\t-\n' "0x$1" "${*:2}"
}

# stack OPTION...: resolve standard input, and print the stacks.
stack() {
    ps-resolve "$@" | cut -sf 10
}
