# Small indexed LLVM profiles: `load ../support/profdata`.

# profile VERSION [FLAG_BIT]...: from lines of `NAME HASH COUNT...` on standard input.
profile() {
    "$ROOT/tests/support/write-profdata" "$@"
}
