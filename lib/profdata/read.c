// Reading an indexed profile: a header, summaries, a hash table of records by name, and later sections.
#include "profstream/profdata/profdata.h"

#include "profstream/base/alloc.h"
#include "profstream/base/limits.h"

#include <inttypes.h>

#define MAGIC "\xfflprofi\x81"
#define CONVERT "llvm-profdata merge -o OUT.profdata"

enum { WORD = 8, SNIFFED_BYTES = 64, LAST_VERSION = 13 };

// The first version to have each.
enum { SINCE_COUNTER_COUNT = 2, SINCE_VALUES = 3, SINCE_SUMMARY = 4, SINCE_BITMAP = 11 };

// In the order of their offsets in the header.
enum section { MEMORY, BINARY_IDS, TRACES, VTABLE_NAMES, SECTION_COUNT };
static const uint32_t section_since[SECTION_COUNT] = {8, 9, 10, 12};

struct bucket {
    uint64_t offset, first_hash;
};

struct reader {
    struct ps_profdata *profile;
    struct ps_error *error;
    struct ps_cursor file;
    uint64_t index_offset, sections[SECTION_COUNT];
    struct bucket *buckets; // those that are not empty
    size_t bucket_count, bucket_capacity;
    uint64_t name_count;
};

static bool place(const struct reader *reader, uint64_t offset)
{
    return ps_error_place(reader->error, "%s: byte %" PRIu64, reader->profile->name, offset);
}

static bool damaged(const struct reader *reader, uint64_t offset, const char *fault)
{
    ps_fail(reader->error, "damaged hash table: %s", fault);
    return place(reader, offset);
}

// Fails if a read has passed the end of the file.
static bool check_whole(const struct reader *reader, const char *part, uint64_t start)
{
    if (!reader->file.failed)
        return true;
    ps_fail(reader->error, "the file ends short of %s at byte %" PRIu64 ": it is cut off or damaged", part,
            start);
    return place(reader, reader->file.size);
}

// Takes `count` items as a cursor of their own.
static struct ps_cursor take(struct ps_cursor *cursor, uint64_t count, size_t item_size)
{
    const uint64_t size = count > UINT64_MAX / item_size ? UINT64_MAX : count * item_size;
    const uint8_t *bytes = ps_cursor_take(cursor, size);
    return ps_cursor_of(bytes, bytes ? (size_t)size : 0);
}

// The header

static bool is_text(struct ps_text head)
{
    ps_text_skip(&head, "\xef\xbb\xbf");
    for (size_t i = 0; i < PS_MIN(head.length, WORD); i++)
        if ((head.bytes[i] < ' ' || head.bytes[i] > '~') && !strchr("\t\r\n", head.bytes[i]))
            return false;
    return !memchr(head.bytes, '\0', PS_MIN(head.length, SNIFFED_BYTES));
}

static const char *name_other_format(struct ps_text head)
{
    // Of 64- and 32-bit programs, in either byte order.
    static const char *const raw[] = {"\x81rforpl\xff", "\x81Rforpl\xff", "\xfflprofr\x81", "\xfflprofR\x81"};
    for (size_t i = 0; i < PS_COUNT(raw); i++)
        if (ps_text_starts(head, raw[i]))
            return "this is a raw profile (.profraw); index it with: " CONVERT " FILE";
    if (ps_text_starts(head, "\x1f\x8b"))
        return "this is gzip data; unpack it first, with zcat or gunzip";
    if (ps_text_starts(head, "#profstream"))
        return "this is a stream of samples, where an LLVM profile (.profdata) is needed";
    if (is_text(head))
        return "this is text; if it is a text profile (.proftext), index it with: " CONVERT " FILE";
    return "not an indexed LLVM instrumentation profile (.profdata): the magic number is wrong";
}

static bool check_magic(const struct reader *reader, struct ps_text head)
{
    if (head.length > 0 && memcmp(head.bytes, MAGIC, PS_MIN(head.length, WORD)) == 0)
        return true;
    ps_fail(reader->error, "%s", head.length > 0 ? name_other_format(head) : "the file is empty");
    return place(reader, 0);
}

static bool load(struct reader *reader, struct ps_input *input)
{
    if (!ps_input_fill(input, SNIFFED_BYTES, reader->error) || !check_magic(reader, ps_input_bytes(input)))
        return false;
    if (input->size <= PS_MAX_PROFDATA_BYTES && !ps_input_fill(input, PS_MAX_PROFDATA_BYTES, reader->error))
        return false;
    const struct ps_text bytes = ps_input_bytes(input);
    reader->file = ps_cursor_of(bytes.bytes, bytes.length);
    if (PS_MAX(input->size, bytes.length) < PS_MAX_PROFDATA_BYTES)
        return true;
    return ps_fail_placed(reader->error, "%s: the profile reaches the limit of %d MiB", input->name,
                          PS_MAX_PROFDATA_BYTES >> 20);
}

static bool read_version(struct reader *reader)
{
    struct ps_profdata *profile = reader->profile;
    ps_cursor_seek(&reader->file, WORD);
    profile->version = ps_cursor_u32(&reader->file);
    profile->flags = (uint64_t)ps_cursor_u32(&reader->file) << 32;
    if (!check_whole(reader, "the header", 0))
        return false;
    if (profile->version >= 1 && profile->version <= LAST_VERSION)
        return true;
    ps_fail(reader->error, "version %" PRIu32 " is %s: versions 1 to %d can be read", profile->version,
            profile->version ? "too new" : "unknown", LAST_VERSION);
    return place(reader, WORD);
}

static bool read_header(struct reader *reader)
{
    struct ps_cursor *file = &reader->file;
    ps_cursor_take(file, WORD); // unused
    const size_t type_offset = file->at;
    const uint64_t hash_type = ps_cursor_u64(file);
    reader->index_offset = ps_cursor_u64(file);
    for (size_t i = 0; i < SECTION_COUNT && reader->profile->version >= section_since[i]; i++)
        reader->sections[i] = ps_cursor_u64(file);
    if (!check_whole(reader, "the header", 0))
        return false;
    if (hash_type == 0)
        return true;
    ps_fail(reader->error, "unknown hash type %" PRIu64 ": only 0, MD5, is defined", hash_type);
    return place(reader, type_offset);
}

// What is stored is of no use: in a front-end profile it leaves out functions by the chance of their hash.
static bool skip_summary(struct reader *reader)
{
    struct ps_cursor *file = &reader->file;
    const size_t start = file->at;
    const uint64_t field_count = ps_cursor_u64(file), cutoff_count = ps_cursor_u64(file);
    take(file, field_count, WORD);
    take(file, cutoff_count, 3 * sizeof(uint64_t));
    return check_whole(reader, "the summary", start);
}

static bool skip_summaries(struct reader *reader)
{
    if (reader->profile->version < SINCE_SUMMARY)
        return true;
    return skip_summary(reader) &&
           (!ps_profdata_has(reader->profile, PS_PROFDATA_CONTEXT_SENSITIVE) || skip_summary(reader));
}

// The hash table

// Returns what is wrong, or NULL.
static const char *read_record(uint32_t version, struct ps_cursor *data, struct ps_profdata_record *record)
{
    record->hash = ps_cursor_u64(data);
    const uint64_t count = version >= SINCE_COUNTER_COUNT ? ps_cursor_u64(data) : ps_cursor_left(data) / WORD;
    record->counters = take(data, count, WORD);
    if (data->failed || count == 0)
        return "a function's counters do not fit its record";
    if (version >= SINCE_BITMAP)
        record->bitmap = take(data, ps_cursor_u64(data), WORD);
    if (data->failed)
        return "a function's bitmap does not fit its record";
    if (version < SINCE_VALUES)
        return NULL;
    struct ps_cursor ahead = *data;
    record->values = take(data, ps_cursor_u32(&ahead), 1);
    const bool fits = record->values.size > 0 && ps_profdata_each_site(record, NULL, NULL);
    return fits ? NULL : "a function's value sites are malformed";
}

static bool read_item(struct reader *reader)
{
    struct ps_profdata *profile = reader->profile;
    struct ps_cursor *file = &reader->file;
    const size_t start = file->at;
    const uint64_t name_hash = ps_cursor_u64(file), name_size = ps_cursor_u64(file),
                   size = ps_cursor_u64(file);
    const struct ps_cursor name = take(file, name_size, 1);
    struct ps_cursor data = take(file, size, 1);
    if (!check_whole(reader, "the function", start))
        return false;
    if (file->at > reader->index_offset)
        return damaged(reader, start, "a function runs into the index");
    reader->name_count++;
    do {
        struct ps_profdata_record record = {.name = {(const char *)name.bytes, name.size},
                                            .name_hash = name_hash};
        const size_t offset = file->at - ps_cursor_left(&data);
        const char *fault = read_record(profile->version, &data, &record);
        if (fault)
            return damaged(reader, offset, fault);
        profile->records =
            ps_grow(profile->records, &profile->record_capacity, profile->record_count + 1, sizeof record);
        profile->records[profile->record_count++] = record;
    } while (ps_cursor_left(&data) > 0);
    return true;
}

static bool read_bucket(struct reader *reader)
{
    const size_t start = reader->file.at, first = reader->profile->record_count;
    const uint16_t item_count = ps_cursor_u16(&reader->file);
    if (!check_whole(reader, "the bucket", start))
        return false;
    if (item_count == 0)
        return damaged(reader, start, "a bucket is empty, or the header misplaces the index");
    for (uint16_t i = 0; i < item_count; i++)
        if (!read_item(reader))
            return false;
    reader->buckets =
        ps_grow(reader->buckets, &reader->bucket_capacity, reader->bucket_count + 1, sizeof *reader->buckets);
    reader->buckets[reader->bucket_count++] =
        (struct bucket){start, reader->profile->records[first].name_hash};
    return true;
}

// Goes by the buckets' order, not by the index after them,
// so that a cut file still gives its first functions.
static bool read_buckets(struct reader *reader)
{
    if (reader->index_offset < reader->file.at)
        return damaged(reader, reader->file.at, "the header puts the index before the functions");
    // Less than a word is padding.
    while (reader->index_offset - reader->file.at >= WORD)
        if (!read_bucket(reader))
            return false;
    return true;
}

// Returns the index's slots, each the offset of a bucket or 0.
static struct ps_cursor take_index(struct ps_cursor *file, uint64_t offset, uint64_t *name_count)
{
    ps_cursor_seek(file, offset);
    const uint64_t slot_count = ps_cursor_u64(file);
    *name_count = ps_cursor_u64(file);
    return take(file, slot_count, WORD);
}

static bool check_index(struct reader *reader)
{
    uint64_t name_count;
    struct ps_cursor slots = take_index(&reader->file, reader->index_offset, &name_count);
    const size_t slot_count = slots.size / WORD;
    if (!check_whole(reader, "the index", reader->index_offset))
        return false;
    if (slot_count == 0 || (slot_count & (slot_count - 1)) != 0)
        return damaged(reader, reader->index_offset, "the number of buckets is not a power of two");
    if (name_count != reader->name_count)
        return damaged(reader, reader->index_offset + WORD, "the index miscounts the names");
    for (size_t slot = 0, next = 0; slot < slot_count; slot++) {
        const size_t offset = reader->file.at - ps_cursor_left(&slots);
        const bool is_due =
            next < reader->bucket_count && reader->buckets[next].first_hash % slot_count <= slot;
        const struct bucket due = is_due ? reader->buckets[next++] : (struct bucket){0, slot};
        const bool leaves_some = slot + 1 == slot_count && next < reader->bucket_count;
        if (ps_cursor_u64(&slots) != due.offset || due.first_hash % slot_count != slot || leaves_some)
            return damaged(reader, offset, "the index and the buckets disagree");
    }
    return true;
}

// The later sections are not shown, but must be whole.

static bool check_sized(struct reader *reader, enum section section, const char *part)
{
    if (!reader->sections[section])
        return true;
    ps_cursor_seek(&reader->file, reader->sections[section]);
    const uint64_t size = ps_cursor_u64(&reader->file);
    take(&reader->file, size / WORD + (size % WORD != 0), WORD);
    return check_whole(reader, part, reader->sections[section]);
}

static bool check_traces(struct reader *reader)
{
    struct ps_cursor *file = &reader->file;
    if (!reader->sections[TRACES] || !ps_profdata_has(reader->profile, PS_PROFDATA_TEMPORAL))
        return true;
    ps_cursor_seek(file, reader->sections[TRACES]);
    uint64_t count = ps_cursor_u64(file);
    ps_cursor_take(file, WORD); // how many traces were seen
    for (; count > 0 && !file->failed; count--) {
        ps_cursor_take(file, WORD); // the weight
        take(file, ps_cursor_u64(file), WORD);
    }
    return check_whole(reader, "the traces", reader->sections[TRACES]);
}

// Only in its first version does this section end the file. Its third word then places its last index.
static bool check_memory(struct reader *reader)
{
    struct ps_cursor *file = &reader->file;
    if (reader->profile->version != section_since[MEMORY] ||
        !ps_profdata_has(reader->profile, PS_PROFDATA_MEMORY))
        return true;
    uint64_t frame_count;
    ps_cursor_seek(file, reader->sections[MEMORY]);
    take(file, 2, WORD);
    take_index(file, ps_cursor_u64(file), &frame_count);
    return check_whole(reader, "the memory profile", reader->sections[MEMORY]);
}

bool ps_profdata_read(struct ps_profdata *profile, struct ps_input *input, struct ps_error *error)
{
    *profile = (struct ps_profdata){.name = input->name};
    struct reader reader = {.profile = profile, .error = error};
    const bool ok = load(&reader, input) && read_version(&reader) && read_header(&reader) &&
                    skip_summaries(&reader) && read_buckets(&reader) && check_index(&reader) &&
                    check_memory(&reader) && check_sized(&reader, BINARY_IDS, "the binary ids") &&
                    check_sized(&reader, VTABLE_NAMES, "the vtable names") && check_traces(&reader);
    free(reader.buckets);
    return ok;
}

void ps_profdata_free(struct ps_profdata *profile)
{
    free(profile->records);
    *profile = (struct ps_profdata){0};
}
