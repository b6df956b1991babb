// Fuzzes the resolver with raw streams, against small fixed images. Each sample must come out with a stack
// whose callers are among its own words.
#include "fuzz.h"

#include "profstream/resolve/resolver.h"

struct watch {
    struct ps_sink resolver, writer;
    const struct ps_sample *raw;
};

static bool take_raw_note(void *context, const struct ps_note *note, struct ps_error *error)
{
    const struct watch *watch = context;
    // The resolver opens a module's file, so no path may lead out of the scratch folder.
    char *path = ps_note_string(note, "path");
    const bool strays = path && strcmp(path, "64/game.exe") != 0 && strcmp(path, "library.so") != 0;
    free(path);
    return strays || ps_sink_note(&watch->resolver, note, error);
}

static bool take_raw(void *context, const struct ps_sample *raw, struct ps_error *error)
{
    struct watch *watch = context;
    watch->raw = raw;
    return ps_sink_sample(&watch->resolver, raw, error) && ps_sink_flush(&watch->resolver, error);
}

static bool take_resolved_note(void *context, const struct ps_note *note, struct ps_error *error)
{
    return ps_sink_note(&((struct watch *)context)->writer, note, error);
}

static bool take_resolved(void *context, const struct ps_sample *sample, struct ps_error *error)
{
    const struct watch *watch = context;
    const struct ps_sample *raw = watch->raw;
    size_t callers = 0;
    for (size_t i = 0; i < sample->stack.length; i++)
        callers += sample->stack.bytes[i] == ';';
    REQUIRE(sample->stack.length > 0 && callers == sample->word_count);
    REQUIRE(sample->word_count + sample->dropped <= raw->word_count);
    REQUIRE(sample->tick == raw->tick && sample->tid == raw->tid && sample->time_us == raw->time_us);
    return ps_sink_sample(&watch->writer, sample, error);
}

static struct ps_resolve_options choose_options(unsigned knobs)
{
    static const struct ps_image_choice images[] = {{"32/game.exe", .functions = "32/list"},
                                                    {"64/game.exe", .functions = "64/list"},
                                                    {"evidence/game.exe", .functions = "evidence/list"},
                                                    {"tables/game.exe", .functions = "tables/list"}};
    struct ps_resolve_options options = {.image_count = 1, .keeps_mangling = true, .force = true};
    options.images[0] = images[fuzz_choose(&knobs, PS_COUNT(images))];
    options.keeps_recursion = fuzz_choose(&knobs, 2);
    if (fuzz_choose(&knobs, 2))
        options.images[options.image_count++].path = "library.so";
    else if (fuzz_choose(&knobs, 4) == 3)
        options.method = PS_METHOD_CLASSIC;
    options.shows_all_modules = options.method == PS_METHOD_CHAIN && fuzz_choose(&knobs, 2);
    if (options.method == PS_METHOD_CHAIN && fuzz_choose(&knobs, 4) != 3)
        options.images[0].functions = NULL;
    return options;
}

void fuzz(struct ps_text bytes, unsigned knobs)
{
    const struct ps_resolve_options options = choose_options(knobs);
    struct ps_error error = {0};
    struct ps_output output = fuzz_output();
    struct watch watch = {.writer = ps_stream_writer(&output)};
    struct ps_resolver *resolver = ps_resolver_create(
        &options, (struct ps_sink){&watch, take_resolved_note, .sample = take_resolved}, &error);
    REQUIRE(resolver);
    watch.resolver = ps_resolver_sink(resolver);
    bool ok = false;
    const uint64_t samples =
        fuzz_feed(bytes, PS_STAGE_RAW, (struct ps_sink){&watch, take_raw_note, .sample = take_raw}, &ok);
    ps_resolver_finish(resolver, &error);
    ps_resolver_destroy(resolver);
    struct ps_buffer stream = fuzz_output_close(&output);
    fuzz_check_written(ps_buffer_text(&stream), PS_STAGE_RESOLVED, samples);
    ps_buffer_free(&stream);
}
