// Looking up a stutter's cause.
#include "causes.h"
#include "write.h"

#include "profstream/base/alloc.h"
#include "profstream/views/why/stutters.h"

struct ps_stutters {
    const struct ps_why *why;
    struct ps_map *blames; // by capture and frame number
};

struct main_blame {
    double lost_us;
    size_t cause;
};

struct ps_stutters *ps_stutters_create(struct ps_why *why)
{
    struct ps_stutters *stutters = ps_alloc(1, sizeof *stutters);
    *stutters = (struct ps_stutters){why, ps_map_create(sizeof(struct main_blame))};
    ps_spool_rewind(&why->blames);
    for (struct ps_blame blame; ps_why_next_blame(why, &blame);) {
        const uint64_t key[] = {blame.frame.capture, blame.frame.number};
        struct main_blame *most = ps_map_at(stutters->blames, PS_KEY(key));
        if (blame.lost_us >= most->lost_us)
            *most = (struct main_blame){blame.lost_us, blame.cause};
    }
    return stutters;
}

struct ps_stutters *ps_stutters_find(struct ps_why *why, struct ps_error *error)
{
    struct ps_error quiet = {0};
    if (ps_frame_log_finish(why->log, &quiet) && ps_why_find_causes(why, &quiet))
        return ps_stutters_create(why);
    ps_fail(error, "%s", quiet.message);
    return NULL;
}

void ps_stutters_destroy(struct ps_stutters *stutters)
{
    if (stutters)
        ps_map_destroy(stutters->blames);
    free(stutters);
}

size_t ps_stutters_cause(const struct ps_stutters *stutters, uint32_t capture, uint64_t number)
{
    const uint64_t key[] = {capture, number};
    const uint32_t id = ps_map_find(stutters->blames, PS_KEY(key));
    return id == PS_NO_ID ? PS_NO_CAUSE
                          : ((const struct main_blame *)ps_map_value(stutters->blames, id))->cause;
}

char *ps_stutters_describe(const struct ps_stutters *stutters, size_t cause)
{
    enum { COLUMNS = 200 };
    struct ps_buffer words = {0};
    ps_why_add_cause(stutters->why, &stutters->why->causes[cause], COLUMNS, &words);
    ps_buffer_string(&words);
    return words.bytes;
}
