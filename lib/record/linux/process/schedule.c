// Reading the scheduler's accounts.
#include "schedule.h"

#include "profstream/base/text.h"

#include <errno.h>
#include <unistd.h>

bool ps_schedule_read(int file, struct ps_schedule *schedule)
{
    char bytes[80];
    const ssize_t length = pread(file, bytes, sizeof bytes, 0);
    struct ps_text line = {bytes, length > 0 ? (size_t)length - 1 : 0};
    uint64_t ran_ns = 0, queued_ns = 0, turns = 0;
    ps_text_decimal(ps_text_word(&line), &ran_ns);
    ps_text_decimal(ps_text_word(&line), &queued_ns);
    ps_text_decimal(ps_text_word(&line), &turns);
    *schedule = (struct ps_schedule){ran_ns / 1000, queued_ns / 1000, turns};
    return length >= 0 || errno != ESRCH;
}
