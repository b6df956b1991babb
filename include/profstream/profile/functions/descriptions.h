// What a stream's `#function` notes say of its unnamed functions, such as `method 2 of CTerrainTile`.
#ifndef PROFSTREAM_PROFILE_DESCRIPTIONS_H
#define PROFSTREAM_PROFILE_DESCRIPTIONS_H

#include "profstream/profile/stacks/label_table.h"
#include "profstream/stream/note.h"

struct ps_descriptions;

struct ps_descriptions *ps_descriptions_create(void);
void ps_descriptions_destroy(struct ps_descriptions *descriptions);

// Takes every note. Fails past the limit on memory.
bool ps_descriptions_note(struct ps_descriptions *descriptions, const struct ps_note *note,
                          struct ps_error *error);

// Returns a label's description, valid until the next note; or a zeroed text. A label has none if joined
// captures of two builds describe it differently.
struct ps_text ps_description_of(const struct ps_descriptions *descriptions, struct ps_text label);

#endif
