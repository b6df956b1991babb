// Passing a document to its output in blocks.
#include "document.h"

struct ps_document ps_document_start(struct ps_output *output, bool gzipped)
{
    return (struct ps_document){.output = output, .gzip = gzipped ? ps_gzip_start(&output->buffer) : NULL};
}

static void pass_on(struct ps_document *document)
{
    struct ps_output *output = document->output;
    if (!output->failure && document->gzip)
        ps_gzip_add(document->gzip, ps_buffer_text(&document->text));
    else if (!output->failure)
        ps_buffer_add(&output->buffer, ps_buffer_text(&document->text));
    document->text.length = 0;
    struct ps_error reported_by_finish;
    ps_output_drain(output, &reported_by_finish);
}

void ps_document_drain(struct ps_document *document)
{
    if (document->text.length >= PS_OUTPUT_BLOCK_BYTES)
        pass_on(document);
}

bool ps_document_finish(struct ps_document *document, struct ps_error *error)
{
    pass_on(document);
    if (document->gzip)
        ps_gzip_finish(document->gzip);
    ps_buffer_free(&document->text);
    return ps_output_drain(document->output, error);
}

struct ps_buffer *ps_document_item(struct ps_document *document, uint64_t index)
{
    ps_document_drain(document);
    if (index > 0)
        ps_buffer_add_byte(&document->text, ',');
    return &document->text;
}
