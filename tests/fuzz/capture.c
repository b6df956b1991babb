// Fuzzes the capture reader. Whatever it delivers must make a raw stream that reads back the same.
#include "fuzz.h"

#include "profstream/capture/capture.h"

void fuzz(struct ps_text bytes, unsigned knobs)
{
    (void)knobs;
    struct ps_input input;
    struct ps_error error = {0};
    struct ps_output output = fuzz_output();
    const struct ps_sink writer = ps_stream_writer(&output);
    uint64_t samples = 0;
    ps_input_open_memory(&input, "capture", bytes);
    const bool ok = fuzz_explained(ps_capture_read(&input, &writer, &samples, &error), &error);
    REQUIRE(!ok || input.offset == bytes.length);
    ps_input_close(&input);

    struct ps_buffer stream = fuzz_output_close(&output);
    fuzz_check_written(ps_buffer_text(&stream), PS_STAGE_RAW, samples);
    ps_buffer_free(&stream);
}
