# A 64-bit Windows program whose unwind tables are written out, since GNU tools make neither version 2 nor
# chained entries. Both `caller` and `decoy` call every function. A label that ends in .ip is sampled.
        .intel_syntax noprefix
        .text
        .globl entry
entry:  sub rsp, 0x28
        call decoy
entry.decoy:
        call caller
entry.caller:
        add rsp, 0x28
        ret
entry.end:

        .irp name, caller, decoy
        .p2align 4
\name:  sub rsp, 0x28
        .irp callee, second, chained, large, bare
        call \callee
\name\().\callee:
        .endr
        add rsp, 0x28
        ret
\name\().end:
        .endr

# These three leave out the code that their tables describe, so that only the tables give their heights.
        .p2align 4
second: .fill 8, 1, 0x90
second.ip:
        nop
        ret
second.end:

        .p2align 4
chained:
        .fill 8, 1, 0x90
chained.part:
        .fill 8, 1, 0x90
chained.ip:
        nop
chained.shared:
        nop
chained.shared.ip:
        nop
        ret
chained.end:

        .p2align 4
large:  .fill 8, 1, 0x90
large.ip:
        nop
        ret
large.end:
# The linker may put the cold part of one function straight after another.
chained.cold:
        nop
        ret
chained.cold.end:

# This one has no table, as a protector or a stripped .pdata leaves it.
        .p2align 4
bare:   sub rsp, 0x38
        test ecx, ecx
        jz 1f
bare.ip:
        jmp 2f
1:      inc eax
2:      add rsp, 0x38
        ret
bare.end:

        .section .xdata, "dr"
        .p2align 2
plain:  .byte 1, 4, 1, 0, 4, 0x42, 0, 0                 # 0x28 bytes
epilogues:
        .byte 2, 5, 4, 0, 1, 0x16, 0, 0x06              # version 2, with two slots for its epilogue
        .byte 5, 0x32, 1, 0x30                          # 0x20 bytes, and a push
parent: .byte 1, 5, 2, 0, 5, 0x52, 1, 0x30              # 0x30 bytes, and a push
child:  .byte 0x21, 5, 3, 0, 5, 0x65, 8, 0, 0, 0, 0, 0  # a far save takes three slots, and one pads them
        .rva chained, chained.part, parent
sizes:  .byte 1, 8, 7, 0, 8, 0x68, 1, 0                 # XMM6 is saved
        .byte 6, 0x01, 0x11, 0, 4, 0x11, 0, 1, 0, 0     # 0x11 * 8 bytes, and 0x100 bytes
        .byte 0, 0

        .section .pdata, "dr"
        .rva entry, entry.end, plain
        .rva caller, caller.end, plain
        .rva decoy, decoy.end, plain
        .rva second, second.end, epilogues
first:  .rva chained, chained.part, parent
        .rva chained.part, chained.shared, child
        .rva chained.shared, chained.end, first + 1
        .rva large, large.end, sizes
        .rva chained.cold, chained.cold.end, child
