// A document on its way out, plain or gzipped. Add to `text`, and call ps_document_drain now and then.
#ifndef PROFSTREAM_VIEWS_EXPORT_DOCUMENT_H
#define PROFSTREAM_VIEWS_EXPORT_DOCUMENT_H

#include "profstream/base/gzip.h"
#include "profstream/base/output.h"

struct ps_document {
    struct ps_buffer text;
    struct ps_output *output;
    struct ps_gzip *gzip; // or NULL
};

struct ps_document ps_document_start(struct ps_output *output, bool gzipped);
void ps_document_drain(struct ps_document *document);

// Releases the document, and reports any write that failed.
bool ps_document_finish(struct ps_document *document, struct ps_error *error);

// For JSON: drains, and adds the comma that comes before each item of a list but the first. Returns `text`.
struct ps_buffer *ps_document_item(struct ps_document *document, uint64_t index);

#endif
