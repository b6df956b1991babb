// Profiles for other people's viewers, as ps-export(1) describes them.
#ifndef PROFSTREAM_VIEWS_EXPORT_EXPORT_H
#define PROFSTREAM_VIEWS_EXPORT_EXPORT_H

#include "profstream/base/output.h"
#include "profstream/stream/sink.h"

enum ps_export_format { PS_EXPORT_PPROF, PS_EXPORT_FIREFOX, PS_EXPORT_SPEEDSCOPE, PS_EXPORT_X64DBG };

// Finds the format that a file's ending stands for, or returns false.
bool ps_export_format_of(const char *path, enum ps_export_format *format);

// Says whether a format is gzipped when it goes to `path`: pprof always, and the others for `.gz`.
bool ps_export_is_gzipped(enum ps_export_format format, const char *path);

struct ps_exporter;

struct ps_exporter *ps_export_create(enum ps_export_format format);
void ps_export_destroy(struct ps_exporter *export);

// Takes resolved samples. Memory follows the distinct stacks, and for a format with a timeline the samples
// too, at 16 bytes each.
struct ps_sink ps_export_sink(struct ps_exporter *export);

// Ends the input, and writes the document piece by piece.
bool ps_export_write(struct ps_exporter *export, bool gzipped, struct ps_output *output,
                     struct ps_error *error);

#endif
