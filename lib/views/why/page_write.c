// The page: the answer, the frame times, a section for each cause, and the facts.
#include "page.h"
#include "purposes.h"
#include "words.h"
#include "write.h"

#include "profstream/base/alloc.h"

// The causes' sections stop at this size. What follows them takes under 150 kB.
enum { MOST_BYTES = 800000 };

// The colours are Okabe and Ito's, which all kinds of colour vision tell apart.
static const char head[] =
    "<!doctype html>\n<html lang=en><meta charset=utf-8>\n"
    "<meta name=viewport content='width=device-width,initial-scale=1'>\n"
    "<meta http-equiv=Content-Security-Policy content=\"default-src 'none';style-src 'unsafe-inline'\">\n"
    "<style>\n"
    ":root{color-scheme:light dark;--page:#fff;--ink:#1f2328;--soft:#59636e;--line:#c9d1d9;--box:#dde3ea}\n"
    "@media(prefers-color-scheme:dark){:root{--page:#0d1117;--ink:#f0f6fc;--soft:#a5aeb8;--line:#3d444d;"
    "--box:#303a46}}\n"
    "body{font:15px/1.45 system-ui,sans-serif;max-width:960px;margin:auto;padding:8px 16px 32px;"
    "background:var(--page);color:var(--ink);overflow-wrap:anywhere}\n"
    "h1{font-size:24px}h2{font-size:17px;margin:22px 0 6px}h3{font-size:15px;margin:16px 0 6px}p{margin:3px "
    "0}\n"
    "pre,code,small{font:13px/1.5 ui-monospace,monospace}pre{white-space:pre-wrap;margin:2px 0 2px "
    "40px;text-indent:-32px}\n"
    "section{border-top:1px solid var(--line);margin-top:24px}a{color:inherit;text-decoration:none}\n"
    "a h2{font-size:15px;margin:6px 0}section h2,a h2{border-left:10px solid var(--c);padding-left:8px}\n"
    "figure{margin:0}figcaption,small,dt,footer{color:var(--soft)}figcaption,footer{font-size:13px;margin-"
    "top:4px}\n"
    "figure>svg,.lanes>svg{width:100%;display:block}text{font-size:12px;fill:var(--ink)}\n"
    ".times{margin:12px 0}.times>svg{overflow:visible;margin-left:60px;width:calc(100% - 68px)}\n"
    ".end{text-anchor:end}.mid{text-anchor:middle}.grid{fill:var(--line)}.usual{fill:var(--soft);opacity:.3}"
    "\n"
    ".c0{--c:#e69f00}.c1{--c:#56b4e9}.c2{--c:#009e73}.c3{--c:#cc79a7}.c4{--c:#d8c916}.c5{--c:#e0702a}"
    ".c6{--c:#8c959f}\n"
    "g rect,.blamed rect{fill:var(--c)}.blamed text{fill:#000}.running rect{fill:var(--box)}\n"
    ".blamed rect,.running rect{stroke:var(--page);stroke-width:2}\n"
    ".waiting rect,.queued rect{fill:var(--page);stroke:var(--soft)}.waiting text{fill:var(--soft)}\n"
    ".queued rect{stroke-dasharray:4 3;stroke-width:4}\n"
    ".lanes{display:grid;grid-template-columns:fit-content(30%) minmax(0,1fr);gap:3px 8px;font-size:13px}\n"
    "dl{display:grid;grid-template-columns:fit-content(30%) 1fr;gap:3px 16px;margin:0}"
    "dt{overflow-wrap:normal}dd{margin:0;grid-column:2}\n"
    "</style>\n";

// Adds a line of the text: a title, a sentence, or a path or a row, which are set in further.
static void add_line(const struct ps_page *page, struct ps_text line)
{
    const bool is_aligned = ps_text_starts(line, "    ") || ps_text_starts(line, "   ps-") ||
                            ps_text_find(ps_text_trim(line), "  ");
    const char *tag = ps_text_skip(&line, "== ") ? "h2" : is_aligned ? "pre" : "p";
    if (!ps_text_find(ps_text_trim(line), "  "))
        line = ps_text_trim(line);
    if (line.length == 0)
        return;
    ps_buffer_format(page->out, "<%s>", tag);
    ps_page_add_text(page, line, PS_PAGE_LINE);
    ps_buffer_format(page->out, "</%s>\n", tag);
}

// A table that has no file is finished empty, once its text has been taken.
static struct ps_buffer take_text(struct ps_table *table, struct ps_output *draft)
{
    const struct ps_buffer text = draft->buffer;
    draft->buffer = (struct ps_buffer){0};
    ps_table_finish(table, &(struct ps_error){0});
    ps_buffer_free(&draft->buffer);
    return text;
}

static const char *advice_for(const struct ps_why *why, const struct ps_cause *cause)
{
    const struct ps_outside_verdict outside = ps_outside_judge(&cause->outside, why->log);
    const enum ps_purpose purpose = ps_cause_purpose(why, cause, ps_cause_end(cause));
    if (cause->kind == PS_CAUSE_NO_CPU)
        return "Close other programs, or run fewer threads at once, and record again.";
    if (purpose == PS_PURPOSE_SOFTWARE_RENDERER)
        return "The CPU is doing the drawing: install a driver for the GPU, or lower the resolution.";
    if (purpose == PS_PURPOSE_GRAPHICS)
        return "Find what these frames draw or upload that others do not, and try lower settings or another "
               "driver.";
    if (purpose == PS_PURPOSE_COLLECT)
        return "Allocate less in each frame, or collect garbage in smaller steps.";
    if (purpose == PS_PURPOSE_SHADERS)
        return "Compile the shaders while loading, or turn on the driver's shader cache.";
    if (outside.kind == PS_OUTSIDE_FILE)
        return "Use that file while loading, or in a thread that the frame does not wait for.";
    if (outside.kind == PS_OUTSIDE_PEER)
        return "Find what keeps the other process busy, or stop the frame from waiting for its answer.";
    if (cause->evidence != PS_EVIDENCE_NONE)
        return "Shorten the other thread's job, start it sooner, or let the frame go on without it.";
    if (cause->kind == PS_CAUSE_WAIT)
        return "Find what this call waits for, and take the wait out of the frame.";
    return "Make the widest coloured calls cheaper, spread them over several frames, or move them to another "
           "thread.";
}

static bool write_cause(const struct ps_page *page, size_t rank, struct ps_error *error)
{
    static const struct ps_column no_columns[] = {{NULL, NULL}};
    const struct ps_why *why = page->why;
    ps_buffer_format(page->out, "<section id=cause%zu class=c%zu>", rank + 1, rank % PS_PAGE_COLOURS);
    struct ps_output draft = {.name = "draft", .descriptor = -1};
    struct ps_table *table = ps_table_start(&draft, &why->options.style, no_columns, 1);
    ps_why_write_cause(why, rank, table);
    struct ps_buffer text = take_text(table, &draft);
    for (struct ps_text rest = ps_buffer_text(&text), line; ps_text_split(&rest, '\n', &line);)
        add_line(page, line);
    ps_buffer_free(&text);
    const bool ok = ps_page_draw_threads(page, rank, error);
    ps_page_draw_flames(page, rank);
    ps_buffer_format(page->out, "<h3>What to do next</h3>\n<p>%s", advice_for(why, &why->causes[rank]));
    const uint32_t function = ps_cause_end_place(&why->causes[rank])->function;
    if (function != PS_NO_ID) {
        ps_buffer_add_string(page->out, " Start at <code>");
        ps_page_add_text(page, ps_label_table_text(why->log->labels, function), PS_PAGE_LINE);
        ps_buffer_add_string(page->out, "</code>.");
    }
    ps_buffer_add_string(page->out, "</p></section>\n");
    return ok;
}

// The screen's text, in which the title of each cause leads to its section. The picture goes before the first
// title.
static bool write_answer(const struct ps_page *page, struct ps_error *error)
{
    const struct ps_frame_log *log = page->why->log;
    const size_t causes = PS_MIN(page->why->cause_count, PS_PAGE_CAUSES);
    struct ps_output draft = {.name = "draft", .descriptor = -1};
    struct ps_buffer text = take_text(ps_why_write_outline(page->why, causes, &draft), &draft);
    bool ok = true, needs_picture = log->has_frames || log->slow.frames > 0;
    size_t titles = 0;
    for (struct ps_text rest = ps_buffer_text(&text), line; ps_text_split(&rest, '\n', &line);) {
        const bool is_title = ps_text_starts(line, "== "), is_cause = is_title && titles++ < causes;
        if (is_title && needs_picture)
            ok = ps_page_draw_times(page, error);
        needs_picture &= !is_title;
        if (is_cause)
            ps_buffer_format(page->out, "<a href=#cause%zu class=c%zu>", titles,
                             (titles - 1) % PS_PAGE_COLOURS);
        add_line(page, line);
        ps_buffer_add_string(page->out, is_cause ? "</a>" : "");
    }
    ps_buffer_free(&text);
    return ok;
}

bool ps_page_write(struct ps_page *page, struct ps_why *why, struct ps_output *output, struct ps_error *error)
{
    // The browser wraps the lines. A path must not be shortened before its folders are taken out.
    enum { WIDTH = 4096 };
    static const char *const stream[] = {"game.stream"};
    const struct ps_why_options options = why->options;
    why->options.style = (struct ps_table_style){.format = PS_TABLE_TEXT, .width = WIDTH};
    why->options.files = stream;
    why->options.file_count = 1;
    page->why = why;
    page->out = &output->buffer;

    ps_buffer_format(page->out, "%s<title>", head);
    ps_page_add_program(page);
    ps_buffer_add_string(page->out, "</title>\n<h1>Where ");
    ps_page_add_program(page);
    ps_buffer_add_string(page->out, " loses time</h1>\n");
    bool ok = write_answer(page, error);
    for (size_t rank = 0; ok && rank < PS_MIN(why->cause_count, PS_PAGE_CAUSES); rank++) {
        const size_t length = page->out->length;
        ok = write_cause(page, rank, error);
        if (page->out->length > MOST_BYTES) {
            page->out->length = length;
            ps_buffer_format(page->out, "<p>The page has no room for cause %zu and those after it.</p>\n",
                             rank + 1);
            break;
        }
    }
    ps_page_write_facts(page);
    ps_buffer_add_string(page->out,
                         "<footer><p>Written by ps-why, of profstream, from samples of the running "
                         "program. Folders and user names are left out.</p></footer>\n</html>\n");
    why->options = options;
    return ok && ps_spool_check(&why->blames, error);
}
