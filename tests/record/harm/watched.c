// watched SCENE: a program that notices its tracers.
#define _GNU_SOURCE
#include "scene.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

enum { PAGE = 4096, REGIONS = 15000, MOST_READ_IN_A_STOP = 200 << 10 };

static int requests[2], replies[2];

// Reads a file of /proc about one thread. The text is empty if the thread has gone.
static void read_about(long long tid, const char *file, char text[PAGE])
{
    snprintf(text, PAGE, "/proc/%lld/task/%lld/%s", tid, tid, file);
    const int fd = open(text, O_RDONLY);
    const ssize_t length = read(fd, text, PAGE - 1);
    text[length > 0 ? length : 0] = 0;
    close(fd);
}

static long long number_after(const char *text, const char *key)
{
    const char *found = strstr(text, key);
    return found ? strtoll(found + strlen(key), NULL, 10) : 0;
}

static void report_crashes(pid_t game)
{
    close(requests[1]);
    for (char byte; read(requests[0], &byte, 1) == 1;) {
        const long attached = ptrace(PTRACE_ATTACH, game, NULL, NULL);
        expect("PTRACE_ATTACH", attached, 0);
        if (attached == 0 && waitpid(game, NULL, __WALL) == game)
            ptrace(PTRACE_DETACH, game, NULL, NULL);
        require(write(replies[1], &byte, 1) == 1, "replying");
    }
    _exit(0);
}

static void start_reporter(void)
{
    const pid_t game = getpid();
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0L, 0L, 0L);
    require(pipe(requests) == 0 && pipe2(replies, O_NONBLOCK) == 0, "pipe");
    if (fork() == 0)
        report_crashes(game);
}

// The game stays busy while its crash reporter attaches. It lets the recording begin first.
static void ask_for_report(void)
{
    char byte = 0, status[PAGE];
    if (access("recording", F_OK) != 0)
        return;
    require(write(requests[1], &byte, 1) == 1, "asking");
    while (read(replies[0], &byte, 1) != 1)
        think(2000);
    read_about(getpid(), "status", status);
    expect("TracerPid", number_after(status, "TracerPid:"), 0);
}

// Returns a number that is the same only within one stop of the main thread, or 0 if it is not stopped.
static long long present_stop(long long *tracer)
{
    char status[PAGE];
    read_about(getpid(), "status", status);
    *tracer = number_after(status, "TracerPid:");
    return *tracer && strstr(status, "State:\tt") ? 1 + number_after(status, "\nvoluntary_ctxt_switches:")
                                                  : 0;
}

// How long a stop lasts depends on the machine's load, but how much the tracer reads meanwhile does not.
static void *watch_stops(void *unused)
{
    for (long long stop = 0, first_read = 0, tracer;; usleep(200)) {
        char io[PAGE];
        const long long before = present_stop(&tracer);
        read_about(tracer, "io", io);
        if (!before || present_stop(&tracer) != before)
            continue;
        const long long bytes = number_after(io, "rchar:");
        if (before != stop)
            first_read = bytes;
        stop = before;
        if (bytes - first_read > MOST_READ_IN_A_STOP)
            expect("counting the bytes read during a stop", bytes - first_read, 0);
    }
    return unused;
}

static void map_regions(void)
{
    char *arena = mmap(NULL, 2L * REGIONS * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(arena != MAP_FAILED, "mmap");
    for (long i = 0; i < REGIONS; i++)
        require(mprotect(arena + 2 * i * PAGE, PAGE, PROT_READ) == 0, "mprotect");
    pthread_t thread;
    require(pthread_create(&thread, NULL, watch_stops, NULL) == 0, "pthread_create");
}

// Each round runs in a new page of code, which gives a recorder cause to read the map again.
static void run_new_code(void)
{
    static const unsigned char countdown[] = {0xb9, 0, 0, 0x80, 0, 0xff, 0xc9, 0x75, 0xfc, 0xc3};
    void *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(page != MAP_FAILED, "mmap");
    memcpy(page, countdown, sizeof countdown);
    ((void (*)(void))page)();
}

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {
        {"reporter", start_reporter, ask_for_report},
        {"regions", map_regions, run_new_code},
        {0},
    };
    return argc == 2 ? play(scenes, argv[1]) : 2;
}
