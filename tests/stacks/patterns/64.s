# Code in the manner of Microsoft's 64-bit compiler, here without unwind records.
.include "macros.s"
.set saved, rsi
.set at, rip
.include "thunks.s"
.include "common.s"

function big_frame
    mov eax, 0x4000
    call chkstk
big_frame.probe:
    sub rsp, rax
    call plain_inner
big_frame.ret:
    add rsp, 0x4000
    ret
big_frame.end:

function chkstk
    sub rsp, 0x10
    lea r10, [rsp + 0x18]
    sub r10, rax
    mov r11, gs:[0x10]
1:  lea r11, [r11 - 0x1000]
chkstk.ip:
    mov byte ptr [r11], 0
    cmp r10, r11
    jb 1b
    add rsp, 0x10
    ret
chkstk.end:

# Both tables go by the image's base, and the cases are offsets from it.
function switches
    cmp ecx, 6
    ja 3f
    lea rdx, [rip + __ImageBase]
    .byte 0x0f, 0xb6, 0x84, 0x0a # movzx eax, byte ptr [rdx + rcx + ...]
    .rva 5f
    .byte 0x8b, 0x8c, 0x82 # mov ecx, [rdx + rax * 4 + ...]
    .rva 4f
    add rcx, rdx
    jmp rcx
1:  call plain_leaf
    ret
2:  push rsi
    call plain_inner
switches.ret:
    pop rsi
3:  ret
switches.end:
    .balign 4, 0x90
4:  .rva 1b, 2b, 3b, 1b, 2b, 3b
5:  .byte 0, 1, 2, 3, 4, 1, 5
packed after_tables, unlisted
    call plain_inner
after_tables.ret:
    ret
after_tables.end:

common_program linked, linked_virtually, big_frame, switches, after_tables

imports 8, Sleep, GetTickCount, EnumSystemLocalesA, ExitProcess
