// What the programs here share. Each prints the true stack of a leaf, and then spins in that leaf.
#ifndef TESTS_STACKS_KINDS_H
#define TESTS_STACKS_KINDS_H

#include <stdio.h>

#ifdef __clang__
#define FUNCTION __attribute__((noinline))
#else
#define FUNCTION __attribute__((noipa))
#endif

static volatile unsigned sink;

// `callers` are those of the program's own functions that must be on the stack, from the outermost.
#define LEAF(name, callers)                                                                                  \
    FUNCTION void name(void)                                                                                 \
    {                                                                                                        \
        puts(callers ";" #name);                                                                             \
        for (unsigned i = 0, x = sink; i < 20000000; i++)                                                    \
            sink = x = x * x + i;                                                                            \
    }

#endif
