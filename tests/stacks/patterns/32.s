# Code in the manner of Microsoft's 32-bit compiler and its library.
.include "macros.s"
.set saved, esi
.set at, 0
.include "thunks.s"
.include "common.s"

function guarded_frame
    push 0x10
    push offset scope_table
    call seh_prolog
guarded_frame.prolog:
    call plain_inner
guarded_frame.ret:
    or dword ptr [ebp - 4], -1
    call guarded_frame.finally
guarded_frame.after_finally:
    call seh_epilog
guarded_frame.epilog:
    ret
guarded_frame.handler:
    mov esi, [ebp + 8]
guarded_frame.finally:
    call plain_leaf
guarded_frame.in_finally:
    ret
guarded_frame.end:

# The library's assembly is packed with no padding. These helpers move their own return address.
function seh_prolog
    push offset seh_handler
    mov eax, fs:[0]
    push eax
    mov eax, [esp + 0x10]
    mov [esp + 0x10], ebp
    lea ebp, [esp + 0x10]
    sub esp, eax
    push ebx
    push esi
    push edi
    mov eax, [ebp - 8]
    mov [ebp - 0x18], esp
    push eax
seh_prolog.ip:
    mov eax, [ebp - 4]
    mov dword ptr [ebp - 4], -1
    mov [ebp - 8], eax
    lea eax, [ebp - 0x10]
    mov fs:[0], eax
    ret
seh_prolog.end:
packed seh_epilog
    mov ecx, [ebp - 0x10]
    mov fs:[0], ecx
    pop ecx
    pop edi
    pop esi
    pop ebx
    leave
seh_epilog.ip_in_register:
    push ecx
seh_epilog.ip:
    ret
seh_epilog.end:
leaf seh_handler

function big_frame
    mov eax, 0x4000
    call chkstk
big_frame.probe:
    call alloca_probe
big_frame.alloca:
    call plain_inner
big_frame.ret:
    add esp, 0x4000
    ret
big_frame.end:

function alloca_probe
    push ecx
    lea ecx, [esp + 8]
    sub ecx, eax
    and ecx, 15
    add eax, ecx
    pop ecx
    jmp chkstk
alloca_probe.end:

function chkstk
    push ecx
    lea ecx, [esp + 4]
    sub ecx, eax
    mov eax, esp
    and eax, 0xfffff000
1:  cmp ecx, eax
    jb 2f
    mov eax, ecx
    pop ecx
    xchg esp, eax
    mov eax, [eax]
    mov [esp], eax
    ret
2:  sub eax, 0x1000
chkstk.ip:
    test [eax], eax
    jmp 1b
chkstk.end:

# The tables follow the function, whose listed size leaves them out. The index bytes read as a longer
# instruction than there is room for.
function switches
    cmp ecx, 6
    ja 3f
    movzx ecx, byte ptr [ecx + 5f]
    jmp [ecx * 4 + 4f]
1:  call plain_leaf
    ret
2:  push esi
    call plain_inner
switches.ret:
    pop esi
3:  ret
switches.end:
    .balign 4, 0x90
4:  .long 1b, 2b, 3b, 1b, 2b, 3b
5:  .byte 0, 1, 2, 3, 4, 1, 5
packed after_tables, unlisted
    call plain_inner
after_tables.ret:
    ret
after_tables.end:

# As in memcpy: the table lies in the middle, its index is not compared, and it has no entry 0.
function copies
    push esi
    and eax, 3
    jz 3f
    jmp [eax * 4 + 1f - 4]
    .balign 4, 0x90
1:  .long 2f, 3f, 3f
2:  call plain_inner
copies.ret:
    inc esi
3:  pop esi
    ret
copies.end:

caller guarded_by_return, forward_return
function forward_return
    push offset guard_return
    ret
forward_return.end:
.section .guard
    .byte 0x81
packed guard_return, unlisted
    push offset protected
    ret
guard_return.end:
.text

common_program linked, linked_virtually, guarded_frame, big_frame, switches, after_tables, copies, guarded_by_return

.data
scope_table: .long -1, 0, guarded_frame.handler

imports 4, Sleep, GetTickCount, EnumSystemLocalesA, ExitProcess
