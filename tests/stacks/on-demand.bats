#!/usr/bin/env bats
# Images with unwind tables, whose functions are decoded only when a sample meets them.

load ../support/common

# A library with 32 MB of functions that never run, and two in assembly that its tables and symbols leave out.
setup_file() {
    [[ $(uname -m) == x86_64 ]] || skip 'the assembly is for x86-64'
    cd "$BATS_FILE_TMPDIR" || return
    cat >large.s <<'END'
.text
.rept 2048
.cfi_startproc; .fill 16383, 1, 0x90; ret; .cfi_endproc
.endr
.globl work; .type work, @function
work: .cfi_startproc; push %rbx; .cfi_def_cfa_offset 16; call outer; pop %rbx; .cfi_def_cfa_offset 8; ret; .cfi_endproc
.p2align 4
.type outer, @function; .type inner, @function
outer: push %rbx; sub $32, %rsp; call inner; add $32, %rsp; pop %rbx; ret
inner: mov $1000000, %ecx
1: dec %ecx; jnz 1b; ret
.section .note.GNU-stack, "", @progbits
END
    cc -shared -Wl,--build-id -o liblarge.so large.s
    cc -shared -Wl,--build-id=0x1234 -o other.so large.s
    nm liblarge.so >symbols
    cp liblarge.so named.so
    strip liblarge.so
    echo 'void work(void); int main(void) { for (int i = 0; i < 1000; i++) work(); }' >game.c
    cc -O2 -o game game.c "$PWD/liblarge.so"
    ps-record --hz 1000 -o raw -- ./game 2>/dev/null
    ps-resolve -a raw >stream
}

label_of() {
    printf 'liblarge.so!FUN_%08x' "0x$(sed -n "s/ t $1\$//p" "$BATS_FILE_TMPDIR/symbols")"
}

@test "code that the tables leave out is named and unwound" {
    grep -m 1 -E ";main [^;]*;liblarge.so!work [^;]*;$(label_of outer);$(label_of inner)\$" "$BATS_FILE_TMPDIR/stream"
}

# To describe an unnamed function takes one quick pass over the bytes, so here each has its name.
@test "a small part of a sampled library is read" {
    sed 's|/liblarge.so$|/named.so|' "$BATS_FILE_TMPDIR/raw" >raw
    # The kernel adds what a child has read to its parent's count.
    bytes=$(bash -o pipefail -ec 'ps-resolve raw >stream; sed -n "s/^rchar: //p" /proc/$$/io; true')
    grep -qF 'liblarge.so!inner ' stream
    ((bytes > 0 && bytes < 16000000))
}

@test "ps-annotate checks a library by its build id" {
    grep '^#image module=liblarge.so .*build_id=' "$BATS_FILE_TMPDIR/stream"
    mkdir other
    cp "$BATS_FILE_TMPDIR/other.so" other/liblarge.so
    run -0 ps-annotate --image "$BATS_FILE_TMPDIR/liblarge.so" "$BATS_FILE_TMPDIR/stream"
    fails_with 'is not the image that was sampled' ps-annotate --image other/liblarge.so "$BATS_FILE_TMPDIR/stream"
}
