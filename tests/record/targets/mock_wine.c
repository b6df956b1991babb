// mock_wine EXE SLOT [suspended]: lays a 64-bit thread out as versions of Wine do that the tests cannot run.
// The TEB points at offset SLOT to a system-call frame, whose IP is 0x1010 into EXE. If `suspended`, a signal
// then takes the thread off its Windows stack, to a signal stack that lies apart from the TEB.
// Its first line of input attaches a debugger, and its second ends it, or makes it run the commands in $THEN.
#define _GNU_SOURCE
#include <asm/prctl.h>
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

enum { BLOCK_BYTES = 0x10000, BLOCK_WORDS = BLOCK_BYTES / 8, PAGE_BYTES = 0x1000 };

static uint64_t peb[8] = {[3] = 1}, frame[0x20], windows_stack[BLOCK_WORDS];
static const char *then;

static void obey(int signal_number __attribute__((unused)))
{
    for (char byte; read(STDIN_FILENO, &byte, 1) == 1 && !peb[0];)
        peb[0] = 1 << 16;
    if (then)
        execl("/bin/bash", "bash", "-c", then, (char *)NULL);
    _exit(0);
}

static void windows_code(void)
{
    __builtin_trap();
}

static void suspend(const uint64_t *teb)
{
    uint64_t *block = aligned_alloc(BLOCK_BYTES, BLOCK_BYTES);
    block[0] = (uintptr_t)teb;
    sigaltstack(&(stack_t){.ss_sp = block + 1, .ss_size = BLOCK_BYTES - 8}, NULL);
    sigaction(SIGILL, &(struct sigaction){.sa_handler = obey, .sa_flags = SA_ONSTACK}, NULL);
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = windows_stack, .ss_size = sizeof windows_stack};
    makecontext(&context, windows_code, 0);
    setcontext(&context);
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    then = getenv("THEN");
    char *image = mmap(NULL, 1 << 20, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *reserved = mmap(NULL, (size_t)3 * BLOCK_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uint64_t *teb = (uint64_t *)(reserved + BLOCK_BYTES - (uintptr_t)reserved % BLOCK_BYTES);
    mprotect(teb, BLOCK_BYTES, PROT_READ | PROT_WRITE);
    teb[1] = (uintptr_t)(windows_stack + BLOCK_WORDS);
    teb[2] = (uintptr_t)windows_stack;
    teb[6] = (uintptr_t)teb;
    teb[9] = 36;
    teb[12] = (uintptr_t)peb;
    teb[strtoul(argv[2], NULL, 0) / 8] = (uintptr_t)frame;
    frame[0x70 / 8] = (uintptr_t)image + 0x1010;
    frame[0x88 / 8] = teb[1] - 64;
    if (syscall(SYS_arch_prctl, ARCH_SET_GS, teb) != 0 ||
        mmap(image, PAGE_BYTES, PROT_READ, MAP_PRIVATE | MAP_FIXED, open(argv[1], O_RDONLY), 0) != image)
        return 1;
    if (argc > 3)
        suspend(teb);
    obey(0);
}
