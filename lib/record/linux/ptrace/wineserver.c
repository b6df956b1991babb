// A thread can have only one tracer. wineserver attaches to one for ReadProcessMemory, GetThreadContext and
// the like, at the request of any process and with no warning, and fails the call if it cannot. So while we
// trace a thread we trace wineserver too. Most stops are so brief that it simply waits. In a longer one it
// runs on from call to call, and waits only if it is about to attach.
#include "wineserver.h"

#include "../../system.h"
#include "../process/proc.h"
#include "repair.h"

#include <sys/ptrace.h>

enum {
    BRIEF_US = 200,
    LONGEST_US = 100000, // the thread that we trace may be waiting for wineserver itself
    WAKING_US = 10,      // less than it takes to wake, read a request and attach
};

static bool maps_file(pid_t pid, const struct ps_mapping *wanted, struct ps_buffer *scratch)
{
    struct ps_text maps = ps_proc_read(pid, "maps", scratch);
    struct ps_mapping mapping;
    for (struct ps_text line; ps_text_split(&maps, '\n', &line);)
        if (ps_mapping_parse(line, &mapping) && mapping.inode == wanted->inode &&
            ps_text_equal(ps_text_basename(mapping.path), ps_text_basename(wanted->path)))
            return true;
    return false;
}

// A server shares one page with each of its processes, at the address where Windows has KUSER_SHARED_DATA.
struct ps_wineserver ps_wineserver_find(const struct ps_space *space)
{
    const struct ps_mapping *shared = ps_space_at(space, 0x7ffe0000);
    DIR *processes = shared && shared->inode ? opendir("/proc") : NULL;
    struct ps_buffer scratch = {0};
    pid_t pid = 0;
    while (processes && (pid = ps_proc_next_id(processes)))
        if (ps_text_starts(ps_proc_read(pid, "comm", &scratch), "wineserver") &&
            maps_file(pid, shared, &scratch))
            break;
    if (processes)
        closedir(processes);
    ps_buffer_free(&scratch);
    return (struct ps_wineserver){.pid = pid, .syscall = pid ? ps_proc_open(pid, "syscall") : -1};
}

// It may be a 32-bit or a 64-bit program. The other meaning of either number is a call that it never makes.
static bool is_attaching(const struct ps_system_call *call)
{
    return (call->kind == PS_CALL_PTRACE || ps_call_kind_of(call->number, 32) == PS_CALL_PTRACE) &&
           call->arguments[0] == PTRACE_ATTACH;
}

bool ps_wineserver_guard(struct ps_wineserver *server)
{
    if (server->stage == PS_WINESERVER_FREE && server->pid &&
        ptrace(PTRACE_SEIZE, server->pid, 0L, (long)PTRACE_O_TRACESYSGOOD) == 0) {
        struct ps_system_call call;
        const bool is_idle =
            ps_call_read(server->syscall, 64, &call) == PS_CALL_BLOCKED && !is_attaching(&call);
        const uint64_t seen_us = ps_clock_us();
        ptrace(PTRACE_INTERRUPT, server->pid, 0L, 0L);
        const bool is_leashed = is_idle && ps_clock_us() - seen_us < WAKING_US;
        server->stage = is_leashed ? PS_WINESERVER_LEASHED : PS_WINESERVER_STOPPING;
        server->until_us = 0;
    }
    return server->stage != PS_WINESERVER_STOPPING && server->stage != PS_WINESERVER_ATTACHING &&
           server->stage != PS_WINESERVER_PASSING;
}

void ps_wineserver_take_stop(struct ps_wineserver *server, int status)
{
    struct ps_system_call call;
    const bool is_at_attach = server->stage == PS_WINESERVER_WATCHED &&
                              ps_call_read(server->syscall, 64, &call) == PS_CALL_BLOCKED &&
                              is_attaching(&call);
    if (is_at_attach || !server->until_us)
        server->until_us = ps_clock_us() + (is_at_attach ? LONGEST_US : BRIEF_US);
    server->stage = is_at_attach ? PS_WINESERVER_ATTACHING : PS_WINESERVER_STOPPED;
    server->signal = ps_stop_signal(status);
}

uint64_t ps_wineserver_release(struct ps_wineserver *server, bool is_tracing, bool is_waiting)
{
    const bool is_stopped =
        server->stage == PS_WINESERVER_STOPPED || server->stage == PS_WINESERVER_ATTACHING;
    if (is_stopped && is_tracing && ps_clock_us() < server->until_us)
        return server->until_us;
    if (is_stopped && (is_tracing || is_waiting)) {
        ptrace(PTRACE_SYSCALL, server->pid, 0L, (long)server->signal);
        server->stage =
            server->stage == PS_WINESERVER_ATTACHING ? PS_WINESERVER_PASSING : PS_WINESERVER_WATCHED;
        server->until_us = 1;
    } else if (is_stopped) {
        ptrace(PTRACE_DETACH, server->pid, 0L, (long)server->signal);
        server->stage = PS_WINESERVER_FREE;
    } else if (server->stage == PS_WINESERVER_WATCHED && !is_tracing) {
        // It stays watched, since its next stop may still be at a call.
        ptrace(PTRACE_INTERRUPT, server->pid, 0L, 0L);
    }
    return UINT64_MAX;
}
