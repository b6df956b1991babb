// Buffered reading of a file or a pipe.
#include "profstream/base/input.h"

#include "profstream/base/alloc.h"
#include "profstream/base/file.h"
#include "profstream/base/limits.h"
#include "profstream/base/output.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

// One read takes a whole block of the stage before.
enum { BLOCK_BYTES = PS_OUTPUT_BLOCK_BYTES };

static void start(struct ps_input *input, const char *name, size_t capacity)
{
    *input = (struct ps_input){.name = name, .descriptor = -1, .capacity = capacity};
    input->bytes = ps_alloc(capacity + PS_INPUT_PADDING, 1);
}

static bool open_path(struct ps_input *input, const char *path, enum ps_patience patience,
                      struct ps_error *error)
{
    const bool is_stdin = strcmp(path, "-") == 0;
    start(input, is_stdin ? "stdin" : path, BLOCK_BYTES);
    input->descriptor =
        is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3) : ps_file_open(path, O_RDONLY, patience, error);
    if (input->descriptor < 0 && !is_stdin)
        return false;
    struct stat status;
    if (input->descriptor < 0 || fstat(input->descriptor, &status) != 0)
        return ps_fail_errno(error, input->name);
    if (S_ISDIR(status.st_mode))
        return ps_fail_placed(error, "%s: is a directory, where a file is needed", input->name);
    // A shell may hand over a file that another command has begun to read.
    const off_t position = S_ISREG(status.st_mode) ? lseek(input->descriptor, 0, SEEK_CUR) : -1;
    if (position >= 0 && position < status.st_size)
        input->size = (uint64_t)(status.st_size - position);
    return true;
}

bool ps_input_open(struct ps_input *input, const char *path, struct ps_error *error)
{
    return open_path(input, path, PS_GIVE_UP, error);
}

bool ps_input_open_operand(struct ps_input *input, const char *path, struct ps_error *error)
{
    return open_path(input, path, PS_WAIT_ON, error);
}

void ps_input_open_memory(struct ps_input *input, const char *name, struct ps_text bytes)
{
    start(input, name, bytes.length);
    if (bytes.length > 0)
        memcpy(input->bytes, bytes.bytes, bytes.length);
    input->size = input->end = bytes.length;
    input->ended = true;
}

void ps_input_close(struct ps_input *input)
{
    if (input->descriptor >= 0)
        close(input->descriptor);
    free(input->bytes);
    input->descriptor = -1;
    input->bytes = NULL;
}

static void make_room(struct ps_input *input, size_t count)
{
    if (input->start > 0) {
        memmove(input->bytes, input->bytes + input->start, input->end - input->start);
        input->end -= input->start;
        input->start = 0;
    }
    // Room follows the bytes that have arrived, not the count, which a damaged header may have claimed.
    if (count > input->capacity && input->end == input->capacity) {
        input->capacity *= 2;
        input->bytes = ps_resize(input->bytes, input->capacity + PS_INPUT_PADDING, 1);
    }
}

static bool is_readable(const struct ps_input *input, int wait_ms)
{
    struct pollfd poller = {.fd = input->descriptor, .events = POLLIN};
    return poll(&poller, 1, wait_ms) > 0;
}

static bool read_more(struct ps_input *input, struct ps_error *error)
{
    if (input->before_read &&
        !input->before_read(input->context, input, !input->size && !is_readable(input, 0), error))
        return false;
    const ssize_t count = read(input->descriptor, input->bytes + input->end, input->capacity - input->end);
    const int failure = count < 0 ? errno : 0;
    input->end += count > 0 ? (size_t)count : 0;
    memset(input->bytes + input->end, 0, PS_INPUT_PADDING);
    if (failure == EAGAIN)
        is_readable(input, -1);
    else if (failure && failure != EINTR)
        return ps_fail_errno(error, input->name);
    input->ended = count == 0;
    const uint64_t total = input->offset + input->end - input->start;
    if (input->ended && total < input->size)
        return ps_fail_placed(error, "%s: byte %" PRIu64 ": the file shrank while it was read", input->name,
                              total);
    return true;
}

bool ps_input_fill(struct ps_input *input, size_t count, struct ps_error *error)
{
    while (input->end - input->start < count && !input->ended) {
        make_room(input, count);
        if (!read_more(input, error))
            return false;
    }
    return true;
}

static bool check_is_text(const struct ps_input *input, struct ps_error *error)
{
    const struct ps_text head = ps_input_bytes(input);
    const bool wide = head.length >= 4 && !head.bytes[0] != !head.bytes[1] &&
                      !head.bytes[0] == !head.bytes[2] && !head.bytes[1] == !head.bytes[3];
    if (wide || ps_text_starts(head, "\xff\xfe") || ps_text_starts(head, "\xfe\xff"))
        return ps_fail_placed(error, "%s:1: this is UTF-16 text; convert it with: iconv -f UTF-16 -t UTF-8",
                              input->name);
    if (ps_text_starts(head, "\x1f\x8b"))
        return ps_fail_placed(error, "%s:1: this is gzip data; unpack it first, with zcat or gunzip",
                              input->name);
    const bool has_inner_cr = head.length > 0 && memchr(head.bytes, '\r', head.length - 1);
    if (input->line_is_open && has_inner_cr && !memchr(head.bytes, '\0', head.length))
        return ps_fail_placed(error, "%s:1: lines end in CR alone; convert them with: tr '\\r' '\\n'",
                              input->name);
    return true;
}

// Buffers a whole line, and sets `*length` to its bytes before the line feed or the end of the input.
static bool find_line_end(struct ps_input *input, size_t *length, struct ps_error *error)
{
    input->line_has_nul = false;
    for (size_t searched = 0;;) {
        const struct ps_text bytes = ps_input_bytes(input);
        // The padding stops this search, and so does a NUL in the line, which saves a second pass for those.
        const char *end = strchr(bytes.bytes + searched, '\n');
        if (!end) {
            end = memchr(bytes.bytes + searched, '\n', bytes.length - searched);
            input->line_has_nul |= end || searched + strlen(bytes.bytes + searched) < bytes.length;
        }
        *length = searched = end ? (size_t)(end - bytes.bytes) : bytes.length;
        if (*length >= PS_MAX_LINE_BYTES)
            return ps_fail_placed(error, "%s:%" PRIu64 ": the line reaches the limit of %d MiB", input->name,
                                  input->line + 1, PS_MAX_LINE_BYTES >> 20);
        input->line_is_open = !end;
        if (end || input->ended)
            return true;
        if (!ps_input_fill(input, bytes.length + 1, error))
            return false;
    }
}

bool ps_input_line(struct ps_input *input, struct ps_text *line, struct ps_error *error)
{
    size_t length = 0;
    *line = (struct ps_text){0};
    if (!find_line_end(input, &length, error) || (input->line == 0 && !check_is_text(input, error)))
        return false;
    if (input->start == input->end)
        return true;
    *line = (struct ps_text){input->bytes + input->start, length};
    ps_input_consume(input, length + !input->line_is_open);
    input->line++;
    while (line->length > 0 && line->bytes[line->length - 1] == '\r')
        line->length--;
    // Files joined with cat have a mark at the start of each.
    if (line->bytes[0] == '\xef')
        ps_text_skip(line, "\xef\xbb\xbf");
    return true;
}

bool ps_input_check_line(const struct ps_input *input, struct ps_error *error)
{
    if (input->line_has_nul)
        return ps_fail(error, "a NUL byte: the file is damaged, or is not text");
    return true;
}

bool ps_input_place(const struct ps_input *input, struct ps_error *error)
{
    return ps_error_place(error, "%s:%" PRIu64, input->name, input->line);
}
