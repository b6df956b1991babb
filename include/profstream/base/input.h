// Buffered reading of a file or a pipe, as bytes or as lines.
#ifndef PROFSTREAM_BASE_INPUT_H
#define PROFSTREAM_BASE_INPUT_H

#include "profstream/base/error.h"
#include "profstream/base/text.h"

// This many zero bytes follow the buffered ones, so that a vector scan may overrun them.
enum { PS_INPUT_PADDING = 64 };

struct ps_input {
    const char *name;  // for messages; borrowed
    uint64_t size;     // of a regular file, else 0
    uint64_t offset;   // of the first byte not yet consumed
    uint64_t line;     // the number of the last line returned
    bool line_is_open; // that line ended with the input, not with a line feed
    bool line_has_nul;

    // Called before each read, if set. `will_wait` means that the read would block.
    // If it fails, so does the read.
    bool (*before_read)(void *context, const struct ps_input *input, bool will_wait, struct ps_error *error);
    void *context;

    int descriptor;
    bool ended;
    char *bytes;
    size_t start, end, capacity;
};

// Opens `path`; `-` is standard input. A directory is refused, as is a FIFO that nobody writes to. Closing is
// safe after a failed open.
bool ps_input_open(struct ps_input *input, const char *path, struct ps_error *error);
void ps_input_close(struct ps_input *input);

// The same, but it waits as long as it takes for the writer of a FIFO, and says so.
bool ps_input_open_operand(struct ps_input *input, const char *path, struct ps_error *error);

// Opens a copy of `bytes`.
void ps_input_open_memory(struct ps_input *input, const char *name, struct ps_text bytes);

// Reads until `count` bytes are buffered or the input ends. A file that ends short of its size is an error.
bool ps_input_fill(struct ps_input *input, size_t count, struct ps_error *error);

// The buffered bytes, valid until the next fill or line.
static inline struct ps_text ps_input_bytes(const struct ps_input *input)
{
    return (struct ps_text){input->bytes + input->start, input->end - input->start};
}

static inline void ps_input_consume(struct ps_input *input, size_t count)
{
    input->start += count;
    input->offset += count;
}

// Sets `*line` to the next line, without its LF or CRLF and without a UTF-8 byte-order mark, or to a zeroed
// text at the end. It is valid until the next call. Refuses UTF-16, gzip data, and a line past the limit.
bool ps_input_line(struct ps_input *input, struct ps_text *line, struct ps_error *error);

// Fails if the last line has a NUL byte, which would silently cut short a string that is made from it.
bool ps_input_check_line(const struct ps_input *input, struct ps_error *error);

// Places the error at the last line returned, as `name:line`. Returns false.
bool ps_input_place(const struct ps_input *input, struct ps_error *error);

#endif
