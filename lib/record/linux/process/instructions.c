// Recognising the x86 instructions that an address follows.
#include "instructions.h"

#include "proc.h"

bool ps_ends_in_call(const uint8_t end[8])
{
    enum { DIRECT = 0xe8, INDIRECT = 0xff, CALL_EXTENSION = 2, WITH_SIB = 4, ABSOLUTE = 5 };
    if (end[3] == DIRECT)
        return true;
    for (size_t length = 2; length <= 7; length++) {
        const uint8_t *call = end + 8 - length;
        const unsigned mode = call[1] >> 6, base = call[1] & 7;
        if (call[0] != INDIRECT || (call[1] >> 3 & 7) != CALL_EXTENSION)
            continue;
        const bool has_sib = mode != 3 && base == WITH_SIB;
        const bool is_absolute = mode == 0 && (has_sib && length > 2 ? call[2] & 7U : base) == ABSOLUTE;
        if (length == 2U + has_sib + (mode == 1) + 4U * (mode == 2 || is_absolute))
            return true;
    }
    return false;
}

bool ps_follows_call(int memory, uint64_t address)
{
    uint8_t end[8];
    return ps_memory_read(memory, address - sizeof end, end, sizeof end) == sizeof end &&
           ps_ends_in_call(end);
}

bool ps_follows_system_call(int memory, uint64_t address)
{
    char end[2] = {0};
    ps_memory_read(memory, address - sizeof end, end, sizeof end);
    return memcmp(end, "\x0f\x05", sizeof end) == 0 || memcmp(end, "\xcd\x80", sizeof end) == 0;
}
