// A library whose exports only jump onward.
#include "kinds.h"

static FUNCTION void present(void)
{
    for (unsigned i = 0, x = sink; i < 100000000; i++)
        sink = x = x * x + i;
}

static void (*volatile jump_table[])(void) = {present};

void engine_present(void)
{
    jump_table[0]();
}

// As a tracing compiler's interpreter does, it leaves no return address of its own.
void engine_resume(void (*trace)(void (*)(void)), void (*callback)(void))
{
    trace(callback);
}
