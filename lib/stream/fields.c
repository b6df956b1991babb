// Reading the fields of one sample line.
//
// Each reader takes the start of its field and returns the start of the next, or NULL. None needs the line's
// end to stop a number: the line feed, or the input's padding, does that.
#include "profstream/stream/fields.h"

#include "profstream/base/digits.h"
#include "profstream/stream/label.h"

enum { FIELD_COUNT = 10 };

static const char *after_tab(const char *at)
{
    return at && *at == '\t' ? at + 1 : NULL;
}

static bool is_none(const char *at)
{
    return at[0] == '-' && at[1] == '\t';
}

static inline const char *read_decimal(const char *at, uint64_t *value)
{
    return after_tab(ps_scan_decimal(at, value));
}

static const char *read_decimal32(const char *at, uint32_t *value)
{
    uint64_t wide = 0;
    at = read_decimal(at, &wide);
    *value = (uint32_t)wide;
    return wide <= UINT32_MAX ? at : NULL;
}

static const char *read_frame(const char *at, uint64_t *frame)
{
    *frame = PS_NO_FRAME;
    return is_none(at) ? at + 2 : read_decimal(at, frame);
}

static const char *read_flags(const char *at, uint64_t *flags)
{
    *flags = 0;
    if (is_none(at))
        return at + 2;
    for (; (*at | 0x20) >= 'a' && (*at | 0x20) <= 'z'; at++)
        *flags |= *at >= 'a' ? PS_FLAG(*at) : PS_FLAG(*at | 0x20) << 26;
    return *flags ? after_tab(at) : NULL;
}

static inline const char *read_address(const char *at, uint64_t *address)
{
    return at[0] == '0' && (at[1] | 0x20) == 'x' ? after_tab(ps_scan_hex(at + 2, address)) : NULL;
}

static const char *read_module(const char *at, const char *end, struct ps_sample *sample)
{
    sample->module = (struct ps_text){0};
    sample->module_offset = 0;
    if (is_none(at))
        return at + 2;
    const char *tab = memchr(at, '\t', (size_t)(end - at));
    const char *plus = tab ? ps_text_last_byte(ps_text_between(at, tab), '+') : NULL;
    if (!plus)
        return NULL;
    sample->module = ps_text_between(at, plus);
    return read_address(plus + 1, &sample->module_offset);
}

static const char *read_words(const char *at, struct ps_word_store *store, struct ps_sample *sample)
{
    size_t count = 0;
    bool has_offsets = false;
    do {
        const char *const start = at;
        uint64_t offset = PS_NO_OFFSET;
        at = count < PS_MAX_WORDS ? ps_scan_hex(at, &store->words[count]) : NULL;
        if (at && *at == '@') {
            for (size_t i = 0; !has_offsets && i < count; i++)
                store->offsets[i] = PS_NO_OFFSET;
            has_offsets = true;
            at = ps_scan_hex(at + 1, &offset);
        }
        if (!at || offset > UINT32_MAX)
            return NULL;
        store->offsets[count++] = (uint32_t)offset;
        // The addresses in one image mostly have one width.
        if (!has_offsets && *at == ',') {
            const size_t width = (size_t)(at - start);
            const size_t more = ps_scan_hex_pairs(at + 1, width, store->words + count, PS_MAX_WORDS - count);
            at += more * (width + 1);
            count += more;
        }
    } while (*at++ == ',');
    sample->word_count = count;
    sample->words = store->words;
    sample->offsets = has_offsets ? store->offsets : NULL;
    return after_tab(at - 1);
}

static const char *take_words(const char *at, const char *end, struct ps_word_store *store,
                              struct ps_sample *sample)
{
    sample->word_count = 0;
    sample->words = NULL;
    sample->offsets = NULL;
    const char *next;
    if (is_none(at))
        next = at + 2;
    else if (store)
        next = read_words(at, store, sample);
    else
        next = after_tab(memchr(at, '\t', (size_t)(end - at)));
    sample->words_text = ps_text_between(at, next ? next - 1 : at);
    return sample->words_text.length ? next : NULL;
}

static bool read_stack(const char *at, const char *end, bool raw, struct ps_sample *sample)
{
    const char *tab = end - at == 1 && *at == '-' ? NULL : memchr(at, '\t', (size_t)(end - at));
    const struct ps_text stack = ps_text_between(at, tab ? tab : end);
    sample->extra = ps_text_between(tab ? tab : end, end);
    sample->stack = raw ? (struct ps_text){0} : stack;
    sample->stack_hash = raw ? 0 : ps_hash(stack);
    return stack.length > 0 && raw == (stack.length == 1 && *at == '-');
}

// The tabs in a line's first bytes that have not been passed yet, one bit each.
struct tabs {
    const char *line;
    uint64_t bits;
};

// A reader ends at the next tab, so this returns `next` itself. But it does not depend on the reader's
// result, which lets the processor read several fields at once.
static inline __attribute__((always_inline)) const char *pass_tab(struct tabs *tabs, const char *next)
{
    if (__builtin_expect(!next || !tabs->bits, 0))
        return next;
    next = tabs->line + __builtin_ctzll(tabs->bits) + 1;
    tabs->bits &= tabs->bits - 1;
    return next;
}

// Returns the number of the first bad field, or 0.
static int read_fields(struct ps_text line, struct ps_word_store *store, struct ps_sample *sample)
{
    const char *at = line.bytes, *end = line.bytes + line.length;
    struct tabs tabs = {at, ps_find_in_64(at, '\t')};
    if (!(at = pass_tab(&tabs, read_decimal(at, &sample->tick))))
        return 1;
    if (!(at = pass_tab(&tabs, read_decimal(at, &sample->time_us))))
        return 2;
    if (!(at = pass_tab(&tabs, read_frame(at, &sample->frame))))
        return 3;
    if (!(at = pass_tab(&tabs, read_decimal32(at, &sample->tid))))
        return 4;
    sample->head_text = ps_text_between(line.bytes, at);
    if (!(at = pass_tab(&tabs, read_flags(at, &sample->flags))))
        return 5;
    if (!(at = pass_tab(&tabs, read_address(at, &sample->ip))))
        return 6;
    if (!(at = pass_tab(&tabs, read_module(at, end, sample))))
        return 7;
    if (!(at = take_words(at, end, store, sample)))
        return 8;
    const bool raw = is_none(at);
    sample->dropped = 0;
    if (!(at = raw ? at + 2 : read_decimal32(at, &sample->dropped)))
        return 9;
    return read_stack(at, end, raw, sample) ? 0 : 10;
}

static size_t count_parts(struct ps_text text, char separator)
{
    size_t count = 0;
    for (struct ps_text part; ps_text_split(&text, separator, &part);)
        count++;
    return count;
}

// `number` counts from 1.
static struct ps_text field_of(struct ps_text line, int number)
{
    struct ps_text field = {0};
    while (number-- > 0)
        ps_text_split(&line, '\t', &field);
    return field;
}

static bool explain_shape(struct ps_text line, size_t field_count, struct ps_error *error)
{
    const bool starts_like_sample = line.bytes[0] >= '0' && line.bytes[0] <= '9';
    if (field_count == 1 && starts_like_sample && count_parts(line, ' ') >= FIELD_COUNT)
        return ps_fail(error, "the fields are separated by spaces, not tabs; give awk -F'\\t' -v OFS='\\t'");
    for (const char *other = ";,"; field_count == 1 && starts_like_sample && *other; other++)
        if (count_parts(line, *other) >= FIELD_COUNT)
            return ps_fail(error, "the fields are separated by '%c', not tabs; save it with tabs", *other);
    return ps_fail(error, "a sample has ten tab-separated fields, and this line has %zu: %.*s", field_count,
                   PS_QUOTE(line));
}

static bool explain(struct ps_text line, int bad_field, struct ps_error *error)
{
    static const char *const expected[FIELD_COUNT][2] = {
        {"tick", "a decimal number"},
        {"time", "a decimal number"},
        {"frame", "a decimal number or -"},
        {"tid", "a decimal number of at most 32 bits"},
        {"flags", "letters or -"},
        {"ip", "0x and hex digits"},
        {"module", "NAME+0xOFFSET or -"},
        {"words", "hex numbers separated by commas, or -"},
        {"dropped", "a decimal number or -"},
        {"stack", "labels where field 9 has a number, and - where it has -"},
    };
    const size_t field_count = count_parts(line, '\t');
    if (field_count < FIELD_COUNT)
        return explain_shape(line, field_count, error);
    const struct ps_text field = field_of(line, bad_field);
    if (bad_field == 8 && count_parts(field, ',') > PS_MAX_WORDS)
        return ps_fail(error, "the sample has more words than the limit of %d", PS_MAX_WORDS);
    return ps_fail(error, "field %d (%s) must be %s, not '%.*s'", bad_field, expected[bad_field - 1][0],
                   expected[bad_field - 1][1], PS_QUOTE(field));
}

bool ps_fields_parse(struct ps_text line, struct ps_word_store *store, struct ps_sample *sample,
                     struct ps_error *error)
{
    sample->line = line;
    const int bad_field = read_fields(line, store, sample);
    return !bad_field || explain(line, bad_field, error);
}

bool ps_fields_parse_words(struct ps_word_store *store, struct ps_sample *sample, struct ps_error *error)
{
    const char *at = sample->words_text.bytes;
    return is_none(at) || read_words(at, store, sample) || explain(sample->line, 8, error);
}

bool ps_fields_are_whole(const struct ps_sample *sample)
{
    if (sample->stack.length == 0 || sample->extra.length > 0)
        return true;
    // A resolved line has one word for each label but the leaf, and a label shows by its form where it ends.
    const struct ps_text words = field_of(sample->line, 8);
    const size_t caller_count = ps_text_is(words, "-") ? 0 : count_parts(words, ',');
    struct ps_text rest = sample->stack, first = {0};
    ps_text_split(&rest, ';', &first);
    struct ps_text last = first;
    while (ps_text_split(&rest, ';', &last))
        continue;
    const struct ps_label root = ps_label_parse(first), leaf = ps_label_parse(last);
    return count_parts(sample->stack, ';') == caller_count + 1 &&
           (leaf.outside || (leaf.has_start && leaf.also_id.length == root.also_id.length));
}
