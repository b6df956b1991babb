// Reading the fields of one sample line.
#ifndef PROFSTREAM_STREAM_FIELDS_H
#define PROFSTREAM_STREAM_FIELDS_H

#include "profstream/base/error.h"
#include "profstream/base/limits.h"
#include "profstream/stream/sample.h"

struct ps_word_store {
    uint64_t words[PS_MAX_WORDS];
    uint32_t offsets[PS_MAX_WORDS];
};

// Reads `line`, which lies in a ps_input's buffer, into `sample`. Its words go to `store`; if that is NULL
// they are passed over. The error names the field and the likely cause.
bool ps_fields_parse(struct ps_text line, struct ps_word_store *store, struct ps_sample *sample,
                     struct ps_error *error);

// Reads the words of a sample that was parsed without a store.
bool ps_fields_parse_words(struct ps_word_store *store, struct ps_sample *sample, struct ps_error *error);

// Says whether a sample whose line had no line feed is whole all the same.
bool ps_fields_are_whole(const struct ps_sample *sample);

#endif
