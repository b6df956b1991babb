// crowded Present_Long|Present_Short|pointer: 300 frames, whose present function shares its 64-byte line with
// a busy loop. `pointer` calls the short one through a pointer.
//
// Then come 100 calls that show whether the breakpoint has moved: Present_Long is entered past its first
// instruction, which adds frames, and Present_Short is called from another place, which does not.
#include <string.h>

void Busy(void), Present_Short(void), Present_Long(void), Past_Entry(void);

__asm__(".text\n"
        ".p2align 6\n"
        "Busy: mov $2000000, %ecx\n"
        "1: mov -8(%rsp), %eax; add %ecx, %eax; mov %eax, -8(%rsp); dec %ecx; jnz 1b; ret\n"
        ".globl Present_Short; .type Present_Short, @function\n"
        "Present_Short: ret\n"
        ".globl Present_Long; .type Present_Long, @function\n"
        "Present_Long: nop\n"
        "Past_Entry: .fill 128, 1, 0x90; ret\n");

static void (*volatile pointer)(void) = Present_Short;

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    const int is_long = strcmp(argv[1], "Present_Long") == 0,
              is_short = strcmp(argv[1], "Present_Short") == 0;
    for (int frame = 0; frame < 300; frame++) {
        Busy();
        if (is_long)
            Present_Long();
        else if (is_short)
            Present_Short();
        else
            pointer();
    }
    for (int i = 0; i < 100; i++)
        (is_long ? Past_Entry : pointer)();
    return 0;
}
