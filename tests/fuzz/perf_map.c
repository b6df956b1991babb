// Fuzzes the reader of perf maps. The input's second part is added to the file after the first is read.
#include "fuzz.h"

#include "profstream/symbols/perf_map.h"

void fuzz(struct ps_text bytes, unsigned knobs)
{
    const struct ps_error error = {0};
    struct ps_text rest = bytes;
    const struct ps_text stages[] = {fuzz_part(&rest), bytes};
    struct ps_perf_map *map = ps_perf_map_create(ps_format("perf.map"), fuzz_choose(&knobs, 2));
    for (size_t i = 0; i < PS_COUNT(stages); i++) {
        fuzz_write_file("perf.map", stages[i]);
        if (ps_perf_map_has_grown(map, &error))
            ps_perf_map_read(map, &error);
        REQUIRE(!ps_perf_map_has_grown(map, &error));
        for (uint64_t address = 0; address < 256; address++) {
            const struct ps_jit_function *function = ps_perf_map_at(map, address);
            REQUIRE(!function ||
                    (function->start <= address && ps_perf_map_at(map, function->end - 1) == function));
        }
    }
    ps_perf_map_destroy(map);
}
