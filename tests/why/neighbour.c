// neighbour drain|burst|hum: the other processes that kinds.c needs. Each ends within half a minute.
//     drain    empties the pipe on its standard input, each time 70 ms late
//     burst    crowds the first processor with twelve threads, for 150 ms in every 600
//     hum      works a little on that processor, all the time
#include "platform.h"

THREAD(Burst_Thread)
{
    for (;;) {
        const double phase_ms = (double)((uint64_t)now_ms() % 600);
        if (phase_ms < 150)
            compute(150 - phase_ms);
        else
            PAUSE(600 - phase_ms);
    }
    return 0;
}

int main(int argc, char **argv)
{
    static char block[1 << 17];
    if (argc != 2 || !set_up(strcmp(argv[1], "drain") != 0))
        return 2;
    alarm(30);
    if (strcmp(argv[1], "drain") == 0) {
        while (read(0, block, 1) == 1) {
            PAUSE(70);
            for (ssize_t left = sizeof block - 1, got = 1; left > 0 && got > 0; left -= got)
                got = read(0, block, (size_t)left);
        }
        return 0;
    }
    for (int i = 0; strcmp(argv[1], "burst") == 0 && i < 12; i++)
        START(Burst_Thread);
    for (;;) {
        compute(0.5);
        PAUSE(20);
    }
}
