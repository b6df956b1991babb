// The entry point of every fuzz target, and its files and streams.
#include "fuzz.h"

#include "profstream/base/limits.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2)
        return 0;
    // In a copy of the exact size, a read past the end cannot hide among the knobs.
    char *bytes = memcpy(ps_resize(NULL, size - 2, 1), data, size - 2);
    fuzz((struct ps_text){bytes, size - 2}, data[size - 2] | (unsigned)data[size - 1] << 8);
    free(bytes);
    return 0;
}

void fuzz_fail(const char *file, int line, const char *claim)
{
    fprintf(stderr, "%s:%d: ERROR: it is not true that %s\n", file, line, claim);
    abort();
}

unsigned fuzz_choose(unsigned *knobs, unsigned count)
{
    const unsigned choice = *knobs % count;
    *knobs /= count;
    return choice;
}

struct ps_text fuzz_part(struct ps_text *rest)
{
    const char *end = rest->bytes + rest->length, *cut = ps_text_find(*rest, "<cut>");
    const struct ps_text part = ps_text_between(rest->bytes, cut ? cut : end);
    *rest = ps_text_between(cut ? cut + strlen("<cut>") : end, end);
    return part;
}

void fuzz_write_file(const char *path, struct ps_text bytes)
{
    // Some file systems write a file to disk at once if it was first emptied.
    const int descriptor = open(path, O_WRONLY | O_CREAT, 0600);
    REQUIRE(descriptor >= 0 && write(descriptor, bytes.bytes, bytes.length) == (ssize_t)bytes.length);
    REQUIRE(ftruncate(descriptor, (off_t)bytes.length) == 0 && close(descriptor) == 0);
}

bool fuzz_explained(bool ok, const struct ps_error *error)
{
    REQUIRE(ok || (error->message[0] && error->placed));
    return ok;
}

struct ps_output fuzz_output(void)
{
    static int descriptor = -1;
    if (descriptor < 0)
        descriptor = open("output", O_RDWR | O_CREAT, 0600);
    REQUIRE(lseek(descriptor, 0, SEEK_SET) == 0);
    return (struct ps_output){.name = "output", .descriptor = descriptor};
}

struct ps_buffer fuzz_output_close(struct ps_output *output)
{
    struct ps_buffer all = {0};
    const off_t size = lseek(output->descriptor, 0, SEEK_CUR);
    REQUIRE(size >= 0 && !output->failure);
    REQUIRE(pread(output->descriptor, ps_buffer_reserve(&all, (size_t)size), (size_t)size, 0) == size);
    all.length = (size_t)size;
    ps_buffer_add(&all, ps_buffer_text(&output->buffer));
    ps_buffer_free(&output->buffer);
    return all;
}

uint64_t fuzz_feed(struct ps_text stream, enum ps_stage stage, struct ps_sink sink, bool *ok)
{
    struct ps_input input;
    struct ps_error error = {0};
    uint64_t samples = 0;
    ps_input_open_memory(&input, "stream", stream);
    const bool is_whole = fuzz_explained(ps_stream_read(&input, stage, &sink, &samples, &error), &error);
    ps_input_close(&input);
    if (ok)
        *ok = is_whole;
    else if (!is_whole)
        fuzz_fail(__FILE__, __LINE__, ps_format("our own stream can be read: %s", error.message));
    return samples;
}

static bool rewrite_sample(void *output, const struct ps_sample *sample, struct ps_error *error)
{
    const struct ps_sink writer = ps_stream_writer(output);
    struct ps_sample fields = *sample;
    fields.line = (struct ps_text){0};
    return ps_sink_sample(&writer, &fields, error);
}

struct ps_sink fuzz_rewriter(struct ps_output *output)
{
    struct ps_sink sink = ps_stream_writer(output);
    REQUIRE(sink.context == output);
    sink.sample = rewrite_sample;
    sink.ignores_words = false;
    return sink;
}

static bool check_line(void *scratch, const struct ps_sample *sample, struct ps_error *error)
{
    (void)error;
    struct ps_buffer *line = scratch;
    line->length = 0;
    ps_sample_format(sample, line);
    REQUIRE(ps_text_equal(sample->line, (struct ps_text){line->bytes, line->length - 1}));
    return true;
}

void fuzz_check_written(struct ps_text stream, enum ps_stage stage, uint64_t samples)
{
    struct ps_buffer line = {0};
    REQUIRE(fuzz_feed(stream, stage, (struct ps_sink){&line, .sample = check_line}, NULL) == samples);
    ps_buffer_free(&line);
}

void fuzz_check_functions(const struct ps_functions *table)
{
    for (size_t i = 0; i < table->count; i++) {
        const struct ps_function *function = &table->items[i];
        REQUIRE(i == 0 || function[-1].start < function->start);
        REQUIRE(function->size <= UINT64_MAX - function->start);
        REQUIRE(ps_text_of(function->name).length <= PS_MAX_NAME_BYTES);
        REQUIRE(ps_functions_at(table, function->start) == function);
        const struct ps_function *owner = ps_functions_starting(table, function->owner);
        REQUIRE(!function->owner || (owner && !owner->owner));
    }
}
