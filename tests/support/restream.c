// restream [FILE]: read a stream of either stage, and spell each sample again from its parsed fields.
#include "profstream/stream/stream.h"

#include <stdio.h>
#include <unistd.h>

static bool pass_note(void *writer, const struct ps_note *note, struct ps_error *error)
{
    return ps_sink_note(writer, note, error);
}

static bool respell(void *writer, const struct ps_sample *sample, struct ps_error *error)
{
    struct ps_sample copy = *sample;
    copy.line = copy.head_text = copy.words_text = (struct ps_text){0};
    return ps_sink_sample(writer, &copy, error);
}

int main(int argc, char **argv)
{
    struct ps_error error = {0};
    struct ps_input input;
    struct ps_output output;
    ps_output_open(&output, STDOUT_FILENO, "stdout");
    struct ps_sink writer = ps_stream_writer(&output);
    const struct ps_sink sink = {.context = &writer, .note = pass_note, .sample = respell};
    uint64_t count = 0;
    bool ok = ps_input_open(&input, argc > 1 ? argv[1] : "-", &error) &&
              ps_stream_read(&input, PS_STAGE_ANY, &sink, &count, &error);
    ps_input_close(&input);
    ok &= ps_output_close(&output, &error);
    if (!ok)
        fprintf(stderr, "%s\n", error.message);
    return !ok;
}
