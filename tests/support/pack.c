// pack VALUE...: write bytes for tests. 2:V, 4:V and 8:V are little-endian numbers of that many bytes, in
// decimal or after 0x; s:TEXT is the text itself.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        const char *value = argv[i];
        if (strlen(value) < 2 || !strchr("s248", value[0]) || value[1] != ':') {
            fprintf(stderr, "pack: cannot read '%s'\n", value);
            return 2;
        }
        if (value[0] == 's') {
            fputs(value + 2, stdout);
            continue;
        }
        const unsigned long long number = strtoull(value + 2, NULL, 0);
        for (int byte = 0; byte < value[0] - '0'; byte++)
            putchar((int)(number >> 8 * byte & 0xff));
    }
    return fflush(stdout) != 0;
}
