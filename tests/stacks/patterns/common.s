# The patterns that read the same in 32- and 64-bit code. `saved` is a register that a callee keeps.

# Frames that returned long ago.
caller old_outer, old_inner
caller old_inner, old_leaf
leaf old_leaf
caller old_import, "[at + imp_GetTickCount]"

caller plain, plain_inner
caller plain_inner, plain_leaf
leaf plain_leaf

# Imports: through the slot, a stub, and a register.
caller sleeps, "[at + imp_Sleep]"
caller sleeps_by_stub, Sleep
function Sleep
    jmp [at + imp_Sleep]
Sleep.end:

function sleeps_by_register
    push saved
    mov saved, [at + imp_Sleep]
1:  call plain_leaf
    call saved
sleeps_by_register.ret:
    test eax, eax
    jnz 1b
    pop saved
    ret
sleeps_by_register.end:

# A DLL calls back.
function enumerates
    push saved
    lea saved, [at + callback]
    call [at + imp_EnumSystemLocalesA]
enumerates.ret:
    pop saved
    ret
enumerates.end:
caller callback, plain_inner

# A call that never returns, with the next function at its return address.
caller fails, fatal
function fatal
    push saved
    call quit
fatal.ret:
fatal.end:
packed after_fatal
    caller_body after_fatal, plain_leaf
function quit
    push saved
    call [at + imp_ExitProcess]
quit.ret:
quit.end:
    int3

function recurses
    dec ecx
    jz 1f
    call recurses
recurses.again:
    ret
1:  call plain_leaf
recurses.ret:
    ret
recurses.end:

caller ping, pong
function pong
    dec ecx
pong.ip:
    jz 1f
    call ping
pong.ret:
1:  ret
pong.end:

# Functions that the partial list misses: one called, and one only pointed to.
caller above_gap, in_gap
caller in_gap, plain_inner, unlisted
caller dispatches, "[saved + 8]"
caller method, plain_inner, unlisted
leaf other_method

# The constant holds the bytes of a call to plain_leaf, which would return to disguise.fake.
function disguise
    .byte 0xc7, 0x40, 0xe8 # mov dword ptr [eax - 0x18], ...
    .long plain_leaf - disguise.fake
disguise.fake:
    call plain_leaf
disguise.ret:
    ret
disguise.end:

caller tail_calls, tail_first
function tail_first
    inc ecx
    jmp tail_second
tail_first.end:
leaf between_tails
function tail_second
    test ecx, ecx
    jz 1f
    jmp [at + imp_Sleep]
1:  jmp tail_last
tail_second.end:
caller tail_last, plain_leaf

# The listed size counts both pieces, so it covers the start of the next function.
function split
    push saved
    test ecx, ecx
    jnz split.piece
split.back:
    call plain_leaf
split.ret:
    pop saved
    ret
split.end:
caller after_split, plain_inner, unlisted

# A number in the data happens to equal an aligned return address.
function coincides
    push saved
    .fill 5, 2, 0xc1ff # inc ecx
    call plain_leaf
coincides.first:
    call plain_inner
coincides.ret:
    ret
coincides.end:

# Text among the code. Its last byte would swallow the start of a function that only later code calls.
leaf before_text
    .ascii "Runtime error\xb8"
packed after_text, unlisted
    call plain_inner
after_text.ret:
    ret
after_text.end:
caller calls_back_over_text, after_text

# Copy protection sends calls through a section of its own.
caller guarded_by_jump, forward_jump
caller guarded_by_slot, forward_slot
caller guarded_deeply, forward_deep
function forward_jump
    jmp guard_jump
forward_jump.end:
function forward_slot
    jmp [at + guard_pointer]
forward_slot.end:
function forward_deep
    jmp guard_late
forward_deep.end:
caller protected, plain_leaf

.balign 16, 0xcc
split.piece:
    .fill 8, 2, 0xc1ff # inc ecx
    call plain_inner
split.cold:
    jmp split.back
split.piece_end:

.section .guard, "xr"
    .byte 0x9a, 0x17, 0x81
packed guard_early, unlisted
    call protected
guard_early.ret:
    ret
guard_early.end:
    .byte 0x3d, 0xb8
packed guard_jump, unlisted
    jmp protected
guard_jump.end:
    .byte 0x0f, 0x69
packed guard_slot, unlisted
    xor eax, eax
    jmp protected
guard_slot.end:
    .byte 0xe8
packed guard_late, unlisted
    jmp guard_early
guard_late.end:

.data
guard_pointer: .dc.a guard_slot
methods: .dc.a other_method, method, 0, coincides.first
.text

.macro common_program functions:vararg
    program old_outer, old_import, plain, sleeps, sleeps_by_stub, sleeps_by_register, enumerates, fails, after_fatal, recurses, ping, above_gap, dispatches, disguise, tail_calls, between_tails, split, after_split, coincides, before_text, calls_back_over_text, guarded_by_jump, guarded_by_slot, guarded_deeply, \functions
.endm
