// Labels: the text of one stack frame, such as `Update (0x401000)`. Only this module formats and parses them.
#ifndef PROFSTREAM_STREAM_LABEL_H
#define PROFSTREAM_STREAM_LABEL_H

#include "profstream/base/buffer.h"

#define PS_LABEL_OUTSIDE "[outside game code]"

// The modules that generated code is said to be in: what a perf map names, and the rest. Each region of the
// rest is an unnamed function.
#define PS_JIT_MODULE "jit"
#define PS_GENERATED_MODULE "generated-code"

struct ps_label {
    bool outside;          // a leaf outside the program, in brackets
    struct ps_text module; // empty for the first image, and for PS_LABEL_OUTSIDE
    struct ps_text name;   // empty when nobody named it

    bool has_start; // only a function's label has one, and not if an edit took it away
    uint64_t start;

    struct ps_text also_id; // the other build, if the label carries a translation
    bool has_also_start;
    uint64_t also_start;
};

// Adds the label, with its names cleaned so that they can forge neither a frame nor a field.
void ps_label_format(const struct ps_label *label, struct ps_buffer *buffer);

// Takes a label apart; the parts point into `text`. What fits no pattern is all name.
struct ps_label ps_label_parse(struct ps_text text);

// Says whether the label has no name, or only one that was made from its address.
static inline bool ps_label_is_unnamed(const struct ps_label *label)
{
    return label->name.length == 0 || ps_text_starts(label->name, "FUN_");
}

// Removes the innermost label from `*stack` and returns it. After the last, `*stack` is zeroed.
struct ps_text ps_stack_pop(struct ps_text *stack);

#endif
