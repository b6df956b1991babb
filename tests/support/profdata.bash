# Small indexed LLVM profiles: `load profdata`.

# profile VERSION [FLAG_BIT]...: from lines of `NAME HASH COUNT...` on standard input.
profile() {
    "$ROOT/tests/profdata/write" "$@"
}
