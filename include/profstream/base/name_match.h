// How closely what a user typed matches a function's name.
#ifndef PROFSTREAM_BASE_NAME_MATCH_H
#define PROFSTREAM_BASE_NAME_MATCH_H

#include "profstream/base/text.h"

// From worst to best.
enum ps_name_match {
    PS_UNLIKE,
    PS_LIKE_IN_PART, // without its scope or template arguments, or a compiler's clone of it
    PS_LIKE_UNTYPED, // without its return type
    PS_LIKE_BARE,    // without its parameters, or the qualifiers after them
    PS_LIKE_EXACTLY,
};

enum ps_name_match ps_name_match(struct ps_text name, struct ps_text typed);

// Says whether `typed`, up to its parameters, is anywhere in `name`, in any letter case.
bool ps_name_is_near(struct ps_text name, struct ps_text typed);

#endif
