// A library for the hostile programs to load. PADDING makes it large.
#include <stdint.h>

#ifdef PADDING
const char padding[PADDING] = {1};
#endif

uint32_t visit(uint32_t steps)
{
    volatile uint32_t state = steps;
    while (steps-- > 0)
        state = state * 22695477 + 1;
    return state;
}
