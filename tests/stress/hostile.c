// hostile SCENARIO [LIBRARY | CALL]: a Linux program that is hard to record, and that checks whether it is
// harmed.
#define _GNU_SOURCE
#include "rounds.h"

#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>

static char **arguments;

static pthread_t start(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, run, argument) == 0);
    return thread;
}

// Threads

static pthread_barrier_t all_there;

static void *work_briefly(void *result)
{
    *(uint32_t *)result = compute(20000);
    return NULL;
}

static void *work_in_crowd(void *result)
{
    pthread_barrier_wait(&all_there);
    work_briefly(result);
    pthread_barrier_wait(&all_there);
    return NULL;
}

static uint32_t run_threads(void *(*run)(void *), size_t count)
{
    pthread_t threads[CROWD];
    uint32_t results[CROWD], sum = 0;
    for (size_t i = 0; i < count; i++)
        threads[i] = start(run, &results[i]);
    for (size_t i = 0; i < count; i++) {
        REQUIRE(pthread_join(threads[i], NULL) == 0);
        sum += results[i];
    }
    return sum;
}

static uint32_t churn(void)
{
    return run_threads(work_briefly, SHORT_THREADS);
}

static uint32_t crowd(void)
{
    pthread_barrier_init(&all_there, NULL, CROWD);
    const uint32_t sum = run_threads(work_in_crowd, CROWD);
    pthread_barrier_destroy(&all_there);
    return sum;
}

static void *carry_on(void *unused)
{
    (void)unused;
    repeat(churn);
}

static uint32_t orphans(void)
{
    start(carry_on, NULL);
    pthread_exit(NULL);
}

// Processes

static uint32_t status_of(pid_t child)
{
    int status = 0;
    REQUIRE(child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status));
    return (uint32_t)WEXITSTATUS(status);
}

static uint32_t forks(void)
{
    const pid_t copy = fork();
    if (copy == 0)
        _exit((int)(compute(100000) % 100));
    const pid_t borrower = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)
    if (borrower == 0) {
        execl("/bin/sh", "sh", "-c", "exit 7", (char *)NULL);
        _exit(1);
    }
    return status_of(copy) * 100 + status_of(borrower) + compute(100000);
}

static void *spin(void *unused)
{
    (void)unused;
    for (;;)
        compute(1000);
}

static void *start_again(void *unused)
{
    compute(2000000);
    REQUIRE(execv(arguments[0], arguments) == 0);
    return unused;
}

// An exec has to wait until all other threads are gone, also those that the recorder is about to stop.
static uint32_t execs(void)
{
    static int rounds;
    if (rounds++ == 0)
        return compute(1000);
    start(spin, NULL);
    start(spin, NULL);
    if (clock() % 2)
        start_again(NULL);
    start(start_again, NULL);
    spin(NULL);
    return 0;
}

// Libraries

static uint32_t visit(const char *path, uint32_t steps, int unloads)
{
    void *library = dlopen(path, RTLD_NOW);
    REQUIRE(library != NULL);
    const uint32_t result = ((uint32_t(*)(uint32_t))dlsym(library, "visit"))(steps);
    REQUIRE(!unloads || dlclose(library) == 0);
    return result;
}

APART uint32_t visit_first(void)
{
    return visit("./lib0.so", 20000000, 1) + 1;
}

APART uint32_t visit_second(void)
{
    return visit("./lib1.so", 20000000, 1) + 2;
}

// The two are of one size, so each is loaded where the other was.
static uint32_t reloads(void)
{
    return visit_first() + visit_second();
}

static uint32_t libraries(void)
{
    uint32_t sum = 0;
    for (int i = 0; i < LIBRARIES; i++) {
        char path[32];
        snprintf(path, sizeof path, "./lib%d.so", i);
        sum += visit(path, 20000, 0);
    }
    return sum;
}

static uint32_t large(void)
{
    return visit("./large.so", 1000000, 0);
}

static void *visit_by_name(void *result)
{
    prctl(PR_SET_NAME, "t\t\n;\033[1m\xff<&\"\\%");
    *(uint32_t *)result = visit(arguments[2], 10000000, 0);
    return NULL;
}

static uint32_t names(void)
{
    prctl(PR_SET_NAME, ") R 1\n#exit \xc3");
    // One frame in four is slow, for the views that explain slow frames.
    visit(arguments[2], frame_count % 4 ? 1000000 : 60000000, 0);
    return run_threads(visit_by_name, 1);
}

// Signals

enum { STORM = 500 };
static atomic_uint received, received_sum;

static void count_signal(int number, siginfo_t *info, void *context)
{
    (void)number;
    (void)context;
    received_sum += (unsigned)info->si_value.sival_int;
    received++;
}

static void *await_storm(void *unused)
{
    while (received < 2 * STORM)
        compute(100);
    return unused;
}

// Real-time signals queue, so each must arrive, once, with its value. A lost one makes this hang.
static uint32_t signals(void)
{
    sigaction(SIGRTMIN, &(struct sigaction){.sa_sigaction = count_signal, .sa_flags = SA_SIGINFO}, NULL);
    received = received_sum = 0;
    const pthread_t receiver = start(await_storm, NULL);
    for (int i = 0; i < STORM; i++) {
        REQUIRE(sigqueue(getpid(), SIGRTMIN, (union sigval){.sival_int = i}) == 0);
        REQUIRE(pthread_sigqueue(receiver, SIGRTMIN, (union sigval){.sival_int = 3 * i}) == 0);
    }
    pthread_join(receiver, NULL);
    REQUIRE(received == 2 * STORM && received_sum == 4 * (STORM * (STORM - 1) / 2));
    return received_sum;
}

// Blocking calls

static int64_t now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

// Each wait lasts for several ticks, so one that began again at every tick would never end.
static uint32_t waits(void)
{
    enum { WAIT_MS = 3, WAIT_US = 1000 * WAIT_MS, EXACT_WAITS = 5 };
    const struct timespec span = {.tv_nsec = 1000L * WAIT_US};
    const struct timeval timeout = {.tv_usec = WAIT_US};
    const int epoll = epoll_create1(0);
    int pair[2];
    sigset_t none;
    sigemptyset(&none);
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
    REQUIRE(setsockopt(pair[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0);
    const int64_t start_us = now_us();
    REQUIRE(epoll_wait(epoll, &(struct epoll_event){0}, 1, WAIT_MS) == 0);
    REQUIRE(sigtimedwait(&none, NULL, &span) == -1 && errno == EAGAIN);
    REQUIRE(nanosleep(&span, NULL) == 0);
    REQUIRE(poll(NULL, 0, WAIT_MS) == 0);
    REQUIRE(select(0, NULL, NULL, NULL, &(struct timeval){.tv_usec = WAIT_US}) == 0);
    REQUIRE(now_us() - start_us >= (int64_t)EXACT_WAITS * WAIT_US);
    REQUIRE(recv(pair[0], &(char){0}, 1, 0) == -1 && errno == EAGAIN);
    close(epoll);
    close(pair[0]);
    close(pair[1]);
    return compute(100000);
}

// Ignored signals

enum { CHILDREN = 4 };
static atomic_int busy_threads, is_storm_over;
static int go[2]; // a pipe; each byte lets one child exit

static void *wait_in_epoll(void *unused)
{
    (void)unused;
    const int epoll = epoll_create1(0);
    for (;;)
        REQUIRE(epoll_wait(epoll, &(struct epoll_event){0}, 1, -1) == 0);
}

// A read fails in the same way if it is of a socket that has a timeout.
static void *wait_in_read(void *unused)
{
    (void)unused;
    int pair[2];
    const struct timeval timeout = {.tv_sec = 1000};
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
    REQUIRE(setsockopt(pair[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0);
    for (;;)
        REQUIRE(read(pair[0], &(char){0}, 1) == -1 && errno == EAGAIN);
}

static void sit_out_storm(void)
{
    busy_threads++;
    while (!is_storm_over)
        compute(1000);
}

static void *beget(void *unused)
{
    pid_t children[CHILDREN];
    for (int i = 0; i < CHILDREN; i++)
        if ((children[i] = fork()) == 0)
            _exit(close(go[1]) != 0 || read(go[0], &(char){0}, 1) != 1);
    usleep(5000);
    sit_out_storm();
    for (int i = 0; i < CHILDREN; i++)
        REQUIRE(status_of(children[i]) == 0);
    return unused;
}

static void *send_ignored(void *unused)
{
    while (busy_threads < 2)
        usleep(1000);
    for (int i = 0; i < STORM; i++) {
        REQUIRE(kill(getpid(), SIGWINCH) == 0);
        REQUIRE(i >= 20 * CHILDREN || i % 20 != 0 || write(go[1], "", 1) == 1);
        usleep(20);
    }
    is_storm_over = 1;
    return unused;
}

// The main thread gets SIGWINCH and another gets SIGCHLD, both as they compute. A third must not be woken.
static uint32_t ignored(void)
{
    if (!go[0]) {
        REQUIRE(pipe(go) == 0);
        start(strcmp(arguments[2], "read") == 0 ? wait_in_read : wait_in_epoll, NULL);
        usleep(50000);
    }
    busy_threads = is_storm_over = 0;
    const pthread_t parent = start(beget, NULL), sender = start(send_ignored, NULL);
    sit_out_storm();
    REQUIRE(pthread_join(parent, NULL) == 0 && pthread_join(sender, NULL) == 0);
    return compute(1000);
}

static uint32_t steady(void)
{
    return compute(1000000);
}

static uint32_t medley(void)
{
    return churn() + signals() + recursion();
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"churn", churn},     {"crowd", crowd},     {"orphans", orphans},     {"forks", forks},
        {"execs", execs},     {"reloads", reloads}, {"libraries", libraries}, {"large", large},
        {"names", names},     {"signals", signals}, {"recursion", recursion}, {"waits", waits},
        {"ignored", ignored}, {"steady", steady},   {"medley", medley},       {NULL, NULL},
    };
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    arguments = argv;
    play(scenarios, argc > 1 ? argv[1] : "");
}
