// without-perf COMMAND...: run a command on which the kernel refuses perf_event_open, as in a container.
#include "filter.h"

#include <errno.h>

int main(int argc, char **argv)
{
    (void)argc;
    return run_filtered(argv, SYS_perf_event_open, SECCOMP_RET_ERRNO | EPERM);
}
