// What the fuzz targets share. Each runs in a scratch folder, among the files that `seed` put there.
#ifndef PROFSTREAM_TESTS_FUZZ_H
#define PROFSTREAM_TESTS_FUZZ_H

#include "profstream/analysis/functions.h"
#include "profstream/base/alloc.h"
#include "profstream/image/image.h"
#include "profstream/stream/stream.h"
#include "profstream/table/table.h"

#define REQUIRE(claim) ((claim) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #claim))

_Noreturn void fuzz_fail(const char *file, int line, const char *claim);

// Each target defines this. `knobs` is the input's last two bytes, which stand for a tool's options.
void fuzz(struct ps_text bytes, unsigned knobs);

// Takes a choice among `count` from the knobs.
unsigned fuzz_choose(unsigned *knobs, unsigned count);

// Takes the bytes before the next `<cut>`, for a target that needs several files.
struct ps_text fuzz_part(struct ps_text *rest);

void fuzz_write_file(const char *path, struct ps_text bytes);

// Requires a failure to have a message that says where it was. Returns `ok`.
bool fuzz_explained(bool ok, const struct ps_error *error);

// One output can be open at a time. Closing it gives all that was written, for the caller to free.
struct ps_output fuzz_output(void);
struct ps_buffer fuzz_output_close(struct ps_output *output);

// Delivers a stream, which may be damaged, and returns its samples. `*ok` may be NULL, to require it whole.
uint64_t fuzz_feed(struct ps_text stream, enum ps_stage stage, struct ps_sink sink, bool *ok);

// Requires a stream that we wrote to have `samples`, and to come out the same when parsed and written again.
void fuzz_check_written(struct ps_text stream, enum ps_stage stage, uint64_t samples);

// Returns a sink that writes each sample from its fields, not from its line.
struct ps_sink fuzz_rewriter(struct ps_output *output);

// Requires text to be harmless on a terminal, TSV to have even rows, and JSON to be valid.
void fuzz_check_table(struct ps_text output, enum ps_table_format format);

// Requires the order and the bounds that functions.h promises.
void fuzz_check_functions(const struct ps_functions *table);

// Opens `bytes` as an image, and requires what image.h promises. Returns NULL if they are refused.
struct ps_image *fuzz_open_image(struct ps_text bytes);

// Completes `table` by discovery, asks about every call and frame, and checks the answers. Frees the table.
void fuzz_discover(const struct ps_image *image, struct ps_functions *table);

#endif
