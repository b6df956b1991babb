# What the pattern images share.
#
# A function runs from the label NAME to NAME.end, and its other labels are NAME.something. A distant piece
# runs from NAME.piece to NAME.piece_end. The partial list leaves out each function that has NAME.unlisted.
.intel_syntax noprefix

# Starts a function as Microsoft's linker does, after breakpoints up to a multiple of 16.
.macro function name, listing=listed
    .balign 16, 0xcc
    packed \name, \listing
.endm

.macro packed name, listing=listed
    \name:
    .ifc \listing, unlisted
        \name\().unlisted:
    .endif
.endm

# A function that calls nothing, with an IP at NAME.ip.
.macro leaf name, listing=listed
    function \name, \listing
    leaf_body \name
.endm

.macro leaf_body name
    xor eax, eax
    \name\().ip: inc eax
    ret
    \name\().end:
.endm

# A function that makes one call, which returns to NAME.ret.
.macro caller name, target, listing=listed
    function \name, \listing
    caller_body \name, "\target"
.endm

.macro caller_body name, target
    push saved
    call \target
    \name\().ret: pop saved
    ret
    \name\().end:
.endm

# The thread's start, `entry`, calls `run`. That calls each of the functions, which return to run.NAME.
.macro program functions:vararg
    .globl entry
    caller entry, run
    function run
    push saved
    .irp name, \functions
        call \name
        run.\name:
    .endr
    pop saved
    ret
    run.end:
.endm

# The import table, with a slot imp_NAME for each function of kernel32.dll. DUMP is 0 for a file, 1 where a
# dump has filled the slots in, 2 where they also were the only list of names, and 3 where the table is lost.
.macro imports word, names:vararg
    .if DUMP == 3
        .section .rdata, "dr"
    .else
        .section .idata$2, "dw"
        .if DUMP == 2
            .long 0
        .else
            .rva 1f
        .endif
        .long 0, 0
        .rva 3f, 2f
        .section .idata$4, "dw"
        1: .irp name, \names
            .rva hint_\name
            .fill \word - 4
        .endr
        .fill \word
    .endif
    2: .irp name, \names
        imp_\name:
        .if DUMP
            .long 0x7b601000 + imp_\name - 2b
        .else
            .rva hint_\name
        .endif
        .fill \word - 4
    .endr
    .fill \word
    3: .asciz "kernel32.dll"
    .irp name, \names
        .balign 2
        hint_\name: .short 0
        .asciz "\name"
    .endr
.endm
