// scripts [present]: a program that runs generated code, or only calls the library engine.c.
#define _GNU_SOURCE // NOLINT: for MAP_ANONYMOUS
#include "kinds.h"

#include <stdint.h>
#include <string.h>

typedef void job(void);
typedef void script(job *);

void engine_present(void);
void engine_resume(script *trace, job *callback);

#ifdef _WIN32
static void run_scripts(void)
{
}
#else
#include <sys/mman.h>
#include <unistd.h>

#ifdef __x86_64__
#define SP "%rsp"
#define AX "%rax"
#define ARGUMENT(above) "%rdi"
#else
#define SP "%esp"
#define AX "%eax"
#define ARGUMENT(above) #above "+4(%esp)"
#endif

// A loop whose every other round runs in a side trace, which lies before it. It never returns, but jumps on.
#define TRACE(name)                                                                                          \
    "1: imul %edx, %edx; imul %edx, %edx; jmp 3f\n" name ": mov $80000000, %ecx\n"                           \
    "2: test $1, %cl; jz 1b; imul %edx, %edx; imul %edx, %edx\n"                                             \
    "3: dec %ecx; jnz 2b; mov " ARGUMENT(0) ", " AX "; jmp *" AX "\n"

// The method's frame covers what earlier calls left on the stack.
__asm__(".section .rodata\n"
        "method: mov " ARGUMENT(0) ", " AX "; sub $0x208, " SP "; call *" AX "; add $0x208, " SP
                                   "; ret\n" TRACE("first_trace") TRACE("second_trace") "code_end: .text");
extern const uint8_t method[], first_trace[], second_trace[], code_end[];

static FUNCTION void callback(void)
{
    for (unsigned i = 0, x = sink; i < 100000000; i++)
        sink = x = x * x + i;
}

static FUNCTION void nothing(void)
{
}

// Its return address stays behind, in a frame that leads to the method's own return address.
static FUNCTION void decoy(job *work)
{
    work();
    sink++;
}

static FUNCTION void invoke(script *code, job *work)
{
    code(work);
    sink++;
}

static FUNCTION void run_scripts(void)
{
    const uintptr_t start = (uintptr_t)method;
    uint8_t *copy = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(copy, method, (uintptr_t)code_end - start);
    usleep(300000); // for the recorder to read the mappings anew
    invoke(decoy, nothing);
    invoke((script *)copy, callback);
    engine_resume((script *)(copy + ((uintptr_t)first_trace - start)), nothing);
    engine_resume((script *)(copy + ((uintptr_t)second_trace - start)), nothing);
    sink++;
}
#endif

int main(int argc, char **argv)
{
    (void)argv;
    if (argc > 1)
        engine_present();
    else
        run_scripts();
    sink++;
    return 0;
}
