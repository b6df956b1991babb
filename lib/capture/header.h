// The header of an M2SAMPLE capture.
#ifndef PROFSTREAM_CAPTURE_HEADER_H
#define PROFSTREAM_CAPTURE_HEADER_H

#include "profstream/base/input.h"
#include "profstream/base/limits.h"
#include "profstream/stream/modules.h"

#define PS_CAPTURE_MAGIC "M2SAMPLE"

struct ps_capture_header {
    uint8_t sha256[32];
    uint32_t base;
    uint64_t clock_hz;
    uint32_t period_us;
    uint32_t main_tid;
    uint32_t thread_count, range_count;
    struct {
        uint32_t tid, start;
    } threads[PS_MAX_CAPTURE_THREADS];
    struct {
        uint32_t start, end;
    } ranges[PS_MAX_CAPTURE_CODE_RANGES];
    struct ps_modules *modules; // the caller's
};

// Reads and checks the header at the input's position. An error carries its byte offset.
bool ps_capture_header_read(struct ps_input *input, struct ps_capture_header *header, struct ps_error *error);

// Delivers the header as notes.
bool ps_capture_header_send(const struct ps_capture_header *header, const struct ps_sink *sink,
                            struct ps_error *error);

// Places the error at a byte of the input. Returns false.
bool ps_capture_place(const struct ps_input *input, uint64_t offset, struct ps_error *error);

#endif
