// Telling the stream about generated code, which only the recorder can read.
#ifndef PROFSTREAM_RECORD_GENERATED_H
#define PROFSTREAM_RECORD_GENERATED_H

#include "words.h"

struct ps_generated_code;

// `filter` says where the program's generated code is, and must outlive the result.
struct ps_generated_code *ps_generated_code_create(const struct ps_recorded_program *program,
                                                   const struct ps_word_filter *filter);
void ps_generated_code_destroy(struct ps_generated_code *code);

// Adds a `#generated` line to `notes` for each of the sample's addresses that lies in no module and is new.
// Returns false if one had to go without, so that a stack through it would be a guess.
bool ps_generated_code_emit(struct ps_generated_code *code, const struct ps_sample *sample,
                            struct ps_buffer *notes);

#endif
