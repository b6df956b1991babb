// The sink that writes the text stream.
#include "profstream/stream/stream.h"

static bool write_note(void *context, const struct ps_note *note, struct ps_error *error)
{
    struct ps_output *output = context;
    ps_buffer_add_fields(&output->buffer, note->line);
    ps_buffer_add_byte(&output->buffer, '\n');
    return ps_output_drain(output, error);
}

static bool write_sample(void *context, const struct ps_sample *sample, struct ps_error *error)
{
    struct ps_output *output = context;
    ps_sample_format(sample, &output->buffer);
    return ps_output_drain(output, error);
}

struct ps_sink ps_stream_writer(struct ps_output *output)
{
    return (struct ps_sink){
        .context = output, .note = write_note, .sample = write_sample, .writes_lines = true};
}
