// Looking a name up in .gnu.hash, which spares reading the symbols of a library that lacks it.
#include "format.h"

static uint32_t word_at(struct ps_cursor table, uint64_t offset)
{
    ps_cursor_seek(&table, offset);
    return ps_cursor_u32(&table);
}

// The table has a header, a Bloom filter, the first symbol of each bucket, and then each symbol's hash. The
// lowest bit of a hash marks its bucket's last symbol.
static bool has_hash(const struct ps_image *image, struct ps_cursor table, uint32_t hash)
{
    enum { HEADER_BYTES = 16, LONGEST_BUCKET = 256 };
    const uint64_t bucket_count = word_at(table, 0), first_symbol = word_at(table, 4);
    const uint64_t buckets = HEADER_BYTES + (uint64_t)word_at(table, 8) * (image->bits / 8);
    const uint64_t symbol = bucket_count ? word_at(table, buckets + 4 * (hash % bucket_count)) : 0;
    for (uint64_t i = 0; symbol && symbol >= first_symbol && i < LONGEST_BUCKET; i++) {
        const uint32_t other = word_at(table, buckets + 4 * (bucket_count + symbol - first_symbol + i));
        if ((other | 1) == (hash | 1))
            return true;
        if (other & 1)
            break;
    }
    return false;
}

bool ps_image_may_export(const struct ps_image *image, const char *name)
{
    uint32_t hash = 5381;
    for (const char *letter = name; *letter; letter++)
        hash = hash * 33 + (uint8_t)*letter;
    const struct ps_cursor table = image->file->gnu_hash;
    return table.size > 0 ? has_hash(image, table, hash) : image->format == PS_IMAGE_ELF;
}
