// Fuzzes the stream reader. What it accepts must survive writing and reading, with or without the words.
#include "fuzz.h"

void fuzz(struct ps_text bytes, unsigned knobs)
{
    const enum ps_stage stage = (enum ps_stage)fuzz_choose(&knobs, 3);
    struct ps_output output = fuzz_output();
    bool ok = false;
    const uint64_t samples = fuzz_feed(bytes, stage, fuzz_rewriter(&output), &ok);
    struct ps_buffer stream = fuzz_output_close(&output);
    fuzz_check_written(ps_buffer_text(&stream), stage, samples);
    ps_buffer_free(&stream);
    if (ok)
        REQUIRE(fuzz_feed(bytes, stage, (struct ps_sink){.ignores_words = true}, NULL) == samples);
}
