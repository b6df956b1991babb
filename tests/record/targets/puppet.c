// A program to record, which does what each line of its input says, and answers when it has.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <unistd.h>

#define APART __attribute__((noinline))

volatile unsigned frame_count = 1000;
static atomic_int stopping;
static atomic_long handled, faults;

APART void spin(void)
{
    while (!stopping)
        continue;
}

// Spins below a frame that holds `bytes` more.
APART void spin_below(size_t bytes)
{
    volatile char room[bytes];
    room[0] = 0;
    spin();
    room[bytes - 1] = room[0];
}

static void *spinner(void *bytes)
{
    prctl(PR_SET_NAME, "busy bee");
    spin_below(*(size_t *)bytes);
    return NULL;
}

static void work(void)
{
    for (volatile long round = 0; round < 5000000; round++)
        continue;
}

APART void even_frame(void)
{
    work();
    frame_count++;
}

APART void odd_frame(void)
{
    work();
    frame_count += 3;
}

// The frame count tells which of the two functions the thread is in.
static void *alternator(void *unused)
{
    while (!stopping) {
        even_frame();
        odd_frame();
    }
    return unused;
}

static void count_signal(int number)
{
    (void)number;
    handled++;
}

// Each signal must have been handled by the time that raise returns.
static void *signaller(void *unused)
{
    for (long sent = 1; !stopping; sent++) {
        raise(SIGUSR1);
        faults += handled != sent;
        handled = sent;
    }
    return unused;
}

// Like epoll_wait, sigtimedwait fails with EINTR if its thread is stopped. The waits are so short that a stop
// often meets one as it begins.
static void *poller(void *unused)
{
    prctl(PR_SET_TIMERSLACK, 1L);
    sigset_t none;
    sigemptyset(&none);
    while (!stopping)
        faults += sigtimedwait(&none, NULL, &(struct timespec){.tv_nsec = 20000}) != -1 || errno != EAGAIN;
    return unused;
}

static void *napper(void *unused)
{
    while (!stopping)
        usleep(2000);
    return unused;
}

APART void draw_noise(void)
{
    static char noise[1 << 18];
    faults += getrandom(noise, sizeof noise, 0) != sizeof noise;
}

APART void smooth_noise(void)
{
    for (volatile long round = 0; round < 500000; round++)
        continue;
}

static void *noisemaker(void *unused)
{
    while (!stopping) {
        draw_noise();
        smooth_noise();
    }
    return unused;
}

static void *nothing(void *unused)
{
    return unused;
}

static void *churner(void *unused)
{
    for (pthread_t thread; !stopping && pthread_create(&thread, NULL, nothing, NULL) == 0;)
        pthread_join(thread, NULL);
    return unused;
}

APART void hooked(void)
{
    for (volatile long round = 0; round < 20000000; round++)
        continue;
}

// Calls `hooked` through a new x86-64 trampoline, and prints the address that it returns to. A read-only page
// goes as the trampoline's comes, so the count of pages stays the same.
static void hook(void)
{
    enum { PAGE = 4096, MOST_HOOKS = 8 };
    static const unsigned char code[] = {0x50, 0xff, 0xd7, 0x58, 0xc3}; // push rax; call rdi; pop rax; ret
    static char *spare;
    if (!spare)
        spare = mmap(NULL, (size_t)MOST_HOOKS * PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, sizeof code);
    mprotect(page, PAGE, PROT_READ | PROT_EXEC);
    munmap(spare, PAGE);
    spare += PAGE;
    ((void (*)(void (*)(void)))page)(hooked);
    printf("returned to %lx\n", (unsigned long)page + 3);
}

static void start(pthread_t *thread, const char *job, size_t *bytes)
{
    static const struct {
        const char *name;
        void *(*run)(void *);
    } jobs[] = {{"spin", spinner},     {"signal", signaller}, {"poll", poller},         {"nap", napper},
                {"noise", noisemaker}, {"churn", churner},    {"alternate", alternator}};
    stopping = 0;
    for (size_t i = 0; i < sizeof jobs / sizeof *jobs; i++)
        if (strcmp(job, jobs[i].name) == 0)
            pthread_create(thread, NULL, jobs[i].run, bytes);
}

static void obey(const char *verb, const char *word)
{
    static pthread_t thread;
    static size_t bytes = 16;
    if (strcmp(verb, "start") == 0) {
        start(&thread, word, &bytes);
    } else if (strcmp(verb, "join") == 0) {
        stopping = 1;
        pthread_join(thread, NULL);
    } else if (strcmp(verb, "depth") == 0) {
        bytes = strtoul(word, NULL, 10);
    } else if (strcmp(verb, "spin") == 0) {
        spin_below(bytes);
    } else if (strcmp(verb, "frame") == 0) {
        frame_count++;
    } else if (strcmp(verb, "load") == 0) {
        pthread_create(&thread, NULL, (void *(*)(void *))dlsym(dlopen(word, RTLD_NOW), "late"), spin);
    } else if (strcmp(verb, "hook") == 0) {
        hook();
    } else if (strcmp(verb, "exec") == 0) {
        execl(word, word, (char *)NULL);
    } else if (strcmp(verb, "leave") == 0) {
        pthread_exit(NULL);
    } else if (strcmp(verb, "exit") == 0) {
        exit((int)strtol(word, NULL, 10));
    }
}

int main(void)
{
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    signal(SIGUSR1, count_signal);
    char line[256], verb[256], word[256];
    while (fgets(line, sizeof line, stdin) && sscanf(line, "%255s %255s", verb, word) > 0) {
        obey(verb, word);
        printf("did %s, faults %ld\n", verb, (long)faults);
        fflush(stdout);
    }
    return 0;
}
