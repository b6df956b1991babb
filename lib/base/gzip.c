// gzip through zlib.
#include "profstream/base/gzip.h"

#include "profstream/base/alloc.h"

#define ZLIB_CONST
#include <zlib.h>

enum { STEP_BYTES = 64 << 10, GZIP_WRAPPER = 16, MEMORY_LEVEL = 8 };

struct ps_gzip {
    z_stream stream;
    struct ps_buffer *packed;
};

struct ps_gzip *ps_gzip_start(struct ps_buffer *packed)
{
    struct ps_gzip *gzip = ps_alloc(1, sizeof *gzip);
    gzip->packed = packed;
    // With these arguments, only a lack of memory can fail it.
    if (deflateInit2(&gzip->stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, MAX_WBITS + GZIP_WRAPPER, MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        ps_must_exist(NULL);
    return gzip;
}

static void pump(struct ps_gzip *gzip, int flush)
{
    do {
        gzip->stream.next_out = (Bytef *)ps_buffer_reserve(gzip->packed, STEP_BYTES);
        gzip->stream.avail_out = STEP_BYTES;
        deflate(&gzip->stream, flush);
        ps_buffer_commit(gzip->packed, (const char *)gzip->stream.next_out);
    } while (gzip->stream.avail_out == 0);
}

void ps_gzip_add(struct ps_gzip *gzip, struct ps_text plain)
{
    for (size_t at = 0; at < plain.length; at += STEP_BYTES) {
        gzip->stream.next_in = (const Bytef *)plain.bytes + at;
        gzip->stream.avail_in = (uInt)PS_MIN(plain.length - at, STEP_BYTES);
        pump(gzip, Z_NO_FLUSH);
    }
}

void ps_gzip_finish(struct ps_gzip *gzip)
{
    pump(gzip, Z_FINISH);
    deflateEnd(&gzip->stream);
    free(gzip);
}
