// Cutting a large JSON document into its records, so that only one need be parsed at a time.
#ifndef PROFSTREAM_BASE_JSON_WALK_H
#define PROFSTREAM_BASE_JSON_WALK_H

#include "profstream/base/input.h"

// Gets the text of one element, which it may parse, and the key of its array, which is empty at the top.
typedef bool ps_json_visitor(void *context, struct ps_text key, struct ps_text element);

// Visits each element of a document that is an array, or of each array that is a member of a document that is
// an object. The input may be packed with LZ4. Its `line` is kept at the element being read.
bool ps_json_walk(struct ps_input *input, ps_json_visitor *visit, void *context, struct ps_error *error);

#endif
