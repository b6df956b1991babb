// Fuzzes the reader of LLVM's profiles, and all that is done with the records it gives.
#include "fuzz.h"

#include "profstream/profdata/profdata.h"
#include "profstream/views/tally/tally.h"

static bool write_tally(const struct ps_profdata *profile, const struct ps_table_style *style,
                        struct ps_output *output, struct ps_error *error)
{
    const struct ps_tally_options options = {*style, .counts = ps_call_counts_create(profile->name)};
    ps_profdata_add_counts(profile, options.counts, error);
    struct ps_tally *tally = ps_tally_create(&options);
    fuzz_feed(ps_text_of("0\t0\t0\t1\tm\t0x00401000\t-\t-\t0\tmain (0x401000)\n"
                         "1\t900\t1\t1\tm\t0x00402000\t-\t401005\t0\tmain (0x401000);step (0x402000)\n"),
              PS_STAGE_RESOLVED, ps_tally_sink(tally), NULL);
    const bool ok = ps_tally_write(tally, output, error);
    ps_tally_destroy(tally);
    ps_call_counts_destroy(options.counts);
    return ok;
}

static void check_output(const struct ps_profdata *profile, unsigned knobs)
{
    static bool (*const writers[])(const struct ps_profdata *, const struct ps_table_style *,
                                   struct ps_output *, struct ps_error *) = {
        ps_profdata_write, ps_profdata_write_summary, write_tally};
    const struct ps_table_style style = {.format = (enum ps_table_format)fuzz_choose(&knobs, 3)};
    struct ps_output output = fuzz_output();
    REQUIRE(writers[fuzz_choose(&knobs, PS_COUNT(writers))](profile, &style, &output, &(struct ps_error){0}));
    struct ps_buffer text = fuzz_output_close(&output);
    fuzz_check_table(ps_buffer_text(&text), style.format);
    ps_buffer_free(&text);
}

void fuzz(struct ps_text bytes, unsigned knobs)
{
    struct ps_input input;
    struct ps_error error = {0};
    struct ps_profdata profile;
    ps_input_open_memory(&input, "profile", bytes);
    if (fuzz_explained(ps_profdata_read(&profile, &input, &error), &error) || profile.record_count > 0)
        check_output(&profile, knobs);
    ps_profdata_free(&profile);
    ps_input_close(&input);
}
