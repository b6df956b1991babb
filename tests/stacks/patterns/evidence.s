# 32-bit code in which a stale word could link both ways, and only the shape of a frame or a call tells.
.include "macros.s"
.set saved, esi
.text

# A function with 256 bytes of locals that makes one call, and removes `removes` bytes of arguments.
.macro roomy name, target, removes=0
    function \name
    sub esp, 0x100
    \name\().ip: call \target
    \name\().ret: add esp, 0x100
    ret \removes
    \name\().end:
.endm

leaf work
caller allocates, eax
caller allocate, "[imp_Sleep]"
caller release, "[imp_Sleep]"

function passes_two
    push 1
    push 2
    call eax
passes_two.ret:
    ret
passes_two.end:
roomy takes_two, work, 8

function cleans_up
    sub esp, 12
    call edx
cleans_up.ret:
    add esp, 12
    ret 8
cleans_up.end:

caller calls_second, "[eax + 4]"
caller first_method, edx
roomy second_method, work

caller dispatches, eax
roomy task, work
caller sorts, "[imp_qsort]"

function naps
    push esi
    mov esi, [imp_Sleep]
    call esi
naps.ret:
    pop esi
    ret
naps.end:

roomy ping, pong
roomy pong, ping
roomy waits, "[imp_Sleep]"
function deep
    push esi
    call deep
deep.ret:
    call [imp_Sleep]
deep.sleep:
    pop esi
    ret
deep.end:

function constructs
    mov dword ptr [ecx], offset methods
    ret
constructs.end:

program allocates, passes_two, calls_second, dispatches, ping, waits, deep, constructs

.data
callbacks: .long allocate, release, takes_two, cleans_up, task, sorts, naps
methods: .long first_method, second_method

imports 4, Sleep, qsort
