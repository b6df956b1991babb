// The images and functions that a stream speaks of: the part of a profile that knows what a label means.
#ifndef PROFSTREAM_VIEWS_ANNOTATE_SUBJECTS_H
#define PROFSTREAM_VIEWS_ANNOTATE_SUBJECTS_H

#include "profile.h"

void ps_subjects_start(struct ps_profile *profile);
void ps_subjects_free(struct ps_profile *profile);

// After PS_NOTE_START or PS_NOTE_IMAGE, a label may mean another subject.
bool ps_subjects_note(struct ps_profile *profile, const struct ps_note *note, struct ps_error *error);

// Returns the label's subject, which is added if it is new, or PS_NO_ID past a limit.
uint32_t ps_subjects_find(struct ps_profile *profile, struct ps_text label, bool is_outside,
                          struct ps_error *error);

#endif
