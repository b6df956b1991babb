// calls SCENE: system calls that a signal would cut short, in a program that handles none.
#define _GNU_SOURCE
#include "scene.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <termios.h>

enum { BLOCK = 1 << 20, HEAD = 1001, BODY = 600000, TEXT = 100000 };

static unsigned char sent[BLOCK], received[BLOCK];
static struct iovec parts[] = {
    {sent, HEAD}, {sent, 0}, {sent + HEAD, BODY}, {sent + HEAD + BODY, BLOCK - HEAD - BODY}};
static int ends[2], source, copy;
static size_t message_size = BLOCK;
static bool may_pause; // the reader, for as long as the file `pause` is there

static void start_thread(void *(*run)(void *))
{
    pthread_t thread;
    require(pthread_create(&thread, NULL, run, NULL) == 0, "pthread_create");
}

// A call that is completed wrongly repeats or skips bytes, so the reader compares them all.
static void *read_messages(void *unused)
{
    for (size_t at = 0;;) {
        while (may_pause && access("pause", F_OK) == 0) {
            const int paused = creat("paused", 0600);
            require(paused >= 0 && close(paused) == 0 && usleep(5000) == 0, "paused");
        }
        const ssize_t count = read(ends[0], received, message_size - at);
        require(count > 0, "read");
        expect("comparing the bytes", memcmp(received, sent + at, (size_t)count) != 0, false);
        at = (at + (size_t)count) % message_size;
    }
    return unused;
}

static void open_pipe(void)
{
    require(pipe(ends) == 0, "pipe");
    start_thread(read_messages);
}

static void write_vectors(void)
{
    expect("writev", writev(ends[1], parts, 4), BLOCK);
    expect("the third vector's length", (long long)parts[2].iov_len, BODY);
}

static void open_pausing_pipe(void)
{
    may_pause = true;
    open_pipe();
}

// A short count is no fault here, so long as it is true.
static void write_until_done(void)
{
    for (ssize_t at = 0, count; at < BLOCK; at += count) {
        count = write(ends[1], sent + at, (size_t)(BLOCK - at));
        require(count > 0, "write");
    }
}

static void open_terminal(void)
{
    struct termios mode;
    ends[0] = posix_openpt(O_RDWR | O_NOCTTY);
    require(ends[0] >= 0 && unlockpt(ends[0]) == 0, "posix_openpt");
    ends[1] = open(ptsname(ends[0]), O_RDWR | O_NOCTTY);
    require(tcgetattr(ends[1], &mode) == 0, "tcgetattr");
    cfmakeraw(&mode);
    require(tcsetattr(ends[1], TCSANOW, &mode) == 0, "tcsetattr");
    message_size = TEXT;
    start_thread(read_messages);
}

static void write_text(void)
{
    expect("write", write(ends[1], sent, TEXT), TEXT);
}

static void *receive_messages(void *unused)
{
    for (;;) {
        expect("recv", recv(ends[0], received, BLOCK, MSG_WAITALL), BLOCK);
        expect("comparing the bytes", memcmp(received, sent, BLOCK) != 0, false);
    }
    return unused;
}

static void open_sockets(void)
{
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0, "socketpair");
    start_thread(receive_messages);
}

static void send_message(void)
{
    const struct msghdr message = {.msg_iov = parts, .msg_iovlen = 4};
    expect("sendmsg", sendmsg(ends[1], &message, 0), BLOCK);
}

static void open_random(void)
{
    source = open("/dev/urandom", O_RDONLY);
    require(source >= 0, "/dev/urandom");
}

KEEP static void draw_random(void)
{
    expect("read", read(source, received, BLOCK), BLOCK);
    expect("getrandom", getrandom(received, BLOCK, 0), BLOCK);
}

static void open_files(void)
{
    source = open("original", O_RDWR | O_CREAT, 0600);
    copy = open("copy", O_RDWR | O_CREAT, 0600);
    require(write(source, sent, BLOCK) == BLOCK, "original");
    require(pipe(ends) == 0 && fcntl(ends[1], F_SETPIPE_SZ, BLOCK) >= BLOCK, "pipe");
}

static void copy_files(void)
{
    off64_t from = 0, to = 0;
    expect("copy_file_range", copy_file_range(source, &from, copy, &to, BLOCK, 0), BLOCK);
    expect("the offsets' sum", from + to, 2LL * BLOCK);

    off_t offset = 0;
    lseek(copy, 0, SEEK_SET);
    expect("sendfile", sendfile(copy, source, &offset, BLOCK), BLOCK);
    expect("the copy's position", lseek(copy, 0, SEEK_CUR), BLOCK);

    to = 0;
    require(write(ends[1], sent, BLOCK) == BLOCK, "filling the pipe");
    expect("splice", splice(ends[0], NULL, copy, &to, BLOCK, 0), BLOCK);
    while (to < BLOCK)
        require(splice(ends[0], NULL, copy, &to, BLOCK, 0) > 0, "emptying the pipe");
}

static void *wait_on_socket(void *unused)
{
    for (char byte;;)
        expect("a timed recv", recv(ends[0], &byte, 1, 0) < 0 ? errno : 0, EAGAIN);
    return unused;
}

static void *wait_for_signal(void *unused)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR2);
    for (const struct timespec limit = {0, 300000};;)
        expect("sigtimedwait", sigtimedwait(&set, NULL, &limit) < 0 ? errno : 0, EAGAIN);
    return unused;
}

static void *wait_for_events(void *unused)
{
    const int events = epoll_create1(0);
    for (struct epoll_event event;;)
        expect("epoll_pwait", epoll_pwait(events, &event, 1, 2, NULL), 0);
    return unused;
}

static void *wait_for_ever(void *unused)
{
    const int events = epoll_create1(0);
    for (struct epoll_event event;;)
        expect("epoll_wait", epoll_wait(events, &event, 1, -1), 0);
    return unused;
}

// The kernel discards both signals as they are sent, unless the main thread is being traced or blocks them.
// It blocks them while it starts a thread, so this comes last.
static void start_signals(void)
{
    const pid_t game = getpid();
    signal(SIGPIPE, SIG_IGN);
    if (fork() == 0) {
        while (getppid() == game && kill(game, SIGURG) == 0 && kill(game, SIGPIPE) == 0)
            usleep(100);
        _exit(0);
    }
}

static void start_wait(void)
{
    start_thread(wait_for_ever);
    usleep(50000);
    start_signals();
}

static void start_waits(void)
{
    const struct timeval limit = {0, 5000};
    require(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0, "socketpair");
    require(setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit) == 0, "setsockopt");
    start_thread(wait_on_socket);
    start_thread(wait_for_signal);
    start_thread(wait_for_events);
    // Only now, since pthread_create blocks signals, and a blocked one is not discarded.
    start_signals();
}

static void compute(void)
{
    think(500000);
}

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {
        {"pipe", open_pipe, write_vectors},
        {"resumed", open_pausing_pipe, write_until_done},
        {"terminal", open_terminal, write_text},
        {"socket", open_sockets, send_message},
        {"random", open_random, draw_random},
        {"files", open_files, copy_files},
        {"wait", start_wait, compute},
        {"waits", start_waits, compute},
        {0},
    };
    for (size_t i = 0; i < BLOCK; i++)
        sent[i] = (unsigned char)(i % 251);
    return argc == 2 ? play(scenes, argv[1]) : 2;
}
