// without-ptrace COMMAND...: run a command that dies of SIGSYS if it calls ptrace.
#include "filter.h"

#include <stdlib.h>

int main(int argc, char **argv)
{
    (void)argc;
    // LeakSanitizer traces its own process at exit, and would wait for ever for a tracer that was killed.
    setenv("LSAN_OPTIONS", "detect_leaks=0", 1);
    return run_filtered(argv, SYS_ptrace, SECCOMP_RET_KILL_PROCESS);
}
