// One of several libraries that differ only in NAME. Its time goes to the program's function or its own.
#ifndef NAME
#define NAME red
#endif
#ifndef STEPS
#define STEPS 500000
#endif

void NAME(void (*think)(int steps));

void NAME(void (*think)(int steps))
{
    for (volatile int step = 0; step < STEPS; step++)
        continue;
    think(STEPS);
}
