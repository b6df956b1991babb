// Stacks that Linux interrupts or switches: signals, on the thread's stack and on their own, and fibers.
#define _GNU_SOURCE // NOLINT: for ucontext.h and sigaltstack
#include "kinds.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unistd.h>

enum { STACK_BYTES = 1 << 16 };

static volatile sig_atomic_t was_interrupted;

LEAF(in_handler, "main;awaits_signal;idles;on_signal")
LEAF(in_handler_on_own_stack, "main;awaits_signal;idles;on_signal_with_info")

FUNCTION void on_signal(int number)
{
    in_handler();
    was_interrupted = number;
}

FUNCTION void on_signal_with_info(int number, siginfo_t *info, void *context)
{
    (void)info, (void)context;
    in_handler_on_own_stack();
    was_interrupted = number;
}

// The timer counts only the time that the program runs, so it ends in the loop.
FUNCTION void idles(void)
{
    while (!was_interrupted) {
    }
}

FUNCTION void awaits_signal(struct sigaction action)
{
    was_interrupted = 0;
    sigaction(SIGVTALRM, &action, NULL);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = 20000}, NULL);
    idles();
    sink++;
}

// A parked fiber lies just above the one that runs.
static ucontext_t scheduler, fibers[2];

LEAF(in_fiber, "working_fiber")

FUNCTION void working_fiber(void)
{
    in_fiber();
    sink++;
}

FUNCTION void parked_fiber(void)
{
    swapcontext(&fibers[1], &scheduler);
    sink++;
}

FUNCTION void run_fiber(ucontext_t *fiber, void (*entry)(void), void *stack)
{
    getcontext(fiber);
    fiber->uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
    fiber->uc_link = &scheduler;
    makecontext(fiber, entry, 0);
    swapcontext(&scheduler, fiber);
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

FUNCTION void *waiter(void *unused)
{
    pthread_mutex_lock(&lock);
    sink++;
    return unused;
}

int main(void)
{
    pthread_t thread;
    pthread_mutex_lock(&lock);
    pthread_create(&thread, NULL, waiter, NULL);

    static char stacks[3][STACK_BYTES];
    awaits_signal((struct sigaction){.sa_handler = on_signal});
    sigaltstack(&(stack_t){.ss_sp = stacks[2], .ss_size = STACK_BYTES}, NULL);
    awaits_signal(
        (struct sigaction){.sa_sigaction = on_signal_with_info, .sa_flags = SA_SIGINFO | SA_ONSTACK});
    run_fiber(&fibers[1], parked_fiber, stacks[1]);
    run_fiber(&fibers[0], working_fiber, stacks[0]);
    return 0;
}
