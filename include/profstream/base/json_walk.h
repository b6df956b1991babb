// The records of a JSON document of any size, one at a time.
#ifndef PROFSTREAM_BASE_JSON_WALK_H
#define PROFSTREAM_BASE_JSON_WALK_H

#include "profstream/base/input.h"

// A string, or a number as it was written. Both texts end with a NUL.
struct ps_json_member {
    struct ps_text key, value;
    bool is_number;
};

// Takes the next of an element's members, or returns false. An element that is itself a string or a number
// has one, with an empty key. Members of other types are left out.
bool ps_json_take_member(struct ps_text *element, struct ps_json_member *member);

// Gets one element, and the key of its array, which is empty at the top.
typedef bool ps_json_visitor(void *context, struct ps_text key, struct ps_text element);

// Visits each element of a document that is an array, or of each array that is a member of a document that is
// an object. The input may be packed with LZ4. On failure its `line` is that of the fault.
bool ps_json_walk(struct ps_input *input, ps_json_visitor *visit, void *context, struct ps_error *error);

#endif
