// A program whose call counts are known: it calls churn() for half a second, and writes how often to `calls`.
#include <stdio.h>
#include <time.h>

static volatile unsigned sink;

__attribute__((noinline)) static void churn(void)
{
    for (unsigned i = 0; i < 200000; i++)
        sink += i;
}

int main(void)
{
    unsigned calls = 0;
    for (; clock() < CLOCKS_PER_SEC / 2; calls++)
        churn();
    FILE *file = fopen("calls", "w");
    return !file || fprintf(file, "%u\n", calls) < 0 || fclose(file) != 0;
}
