// without-ptrace COMMAND...: run a command that dies of SIGSYS if it calls ptrace.
#include "filter.h"

int main(int argc, char **argv)
{
    (void)argc;
    return run_filtered(argv, SYS_ptrace, SECCOMP_RET_KILL_PROCESS);
}
