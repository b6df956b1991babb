// outside KIND: a program that is held up from outside in one way, until it is killed.
#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <unistd.h>

static char block[32 << 20];

// Returns our end of a pipe or a socket, whose other end a new process holds.
static int start_peer(const char *name, const char *kind)
{
    const bool is_pipe = strcmp(kind, "pipe") == 0, is_busy = strcmp(kind, "several") == 0;
    const bool is_echo = strcmp(kind, "requests") == 0;
    int ends[2];
    if ((is_pipe ? pipe(ends) : socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) != 0)
        _exit(1);
    prctl(PR_SET_NAME, name);
    if (fork() == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        while (is_echo && read(ends[1], block, 1) == 1 && write(ends[1], block, 1) == 1)
            continue;
        for (volatile bool spins = is_busy;;)
            if (!spins)
                pause();
    }
    close(ends[1]);
    return ends[0];
}

static int wait_for_peer(const char *kind)
{
    const int fd = start_peer("the peer", kind);
    // This one inherits a copy of our end.
    const int other = start_peer("bystander", "");
    // It blocks for long enough to be seen at first.
    if (strcmp(kind, "requests") == 0)
        poll(&(struct pollfd){fd, POLLIN, 0}, 1, 1000);
    while (strcmp(kind, "requests") == 0 && write(fd, block, 1) == 1 && read(fd, block, 1) == 1)
        continue;
    if (strcmp(kind, "select") == 0) {
        fd_set set;
        FD_ZERO(&set);
        FD_SET(fd, &set);
        return select(fd + 1, &set, NULL, NULL, NULL);
    }
    if (strcmp(kind, "epoll") == 0) {
        struct epoll_event event = {.events = EPOLLIN};
        const int set = epoll_create1(0);
        epoll_ctl(set, EPOLL_CTL_ADD, fd, &event);
        while (epoll_wait(set, &event, 1, -1) < 0)
            continue;
    }
    if (strcmp(kind, "several") == 0)
        return poll((struct pollfd[]){{fd, POLLIN, 0}, {other, POLLIN, 0}}, 2, -1);
    return (int)read(fd, block, 1);
}

int main(int argc, char **argv)
{
    const char *kind = argc > 1 ? argv[1] : "";
    int ends[2];
    alarm(100);
    open("bystander", O_RDWR | O_CREAT, 0600);
    if (strcmp(kind, "read") == 0)
        return (int)read(open("a fifo", O_RDWR), block, 1);
    if (strcmp(kind, "write") == 0)
        return (int)write(open("a fifo", O_RDWR), block, sizeof block);
    if (strcmp(kind, "open") == 0)
        return open("a fifo", O_RDONLY);
    if (strcmp(kind, "own") == 0)
        return pipe(ends) || read(ends[0], block, 1);
    while (strcmp(kind, "copy") == 0) {
        const int fd = open("large", O_RDONLY);
        while (read(fd, block, sizeof block) > 0)
            continue;
        close(fd);
    }
    while (strcmp(kind, "faults") == 0) {
        memset(block, 1, sizeof block);
        madvise(block + -(size_t)block % 4096, sizeof block - 4096, MADV_DONTNEED);
    }
    return wait_for_peer(kind);
}
