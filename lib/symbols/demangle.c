// Demangling: Itanium names through libiberty, and MSVC's through llvm-undname, which reads one name a line.
#include "profstream/symbols/demangle.h"

#include "profstream/base/alloc.h"
#include "profstream/base/limits.h"
#include "profstream/base/process.h"

#include <libiberty/demangle.h>
#include <setjmp.h>

struct answer {
    struct ps_buffer text;
    jmp_buf too_long;
};

// A short name can stand for an endless text, and the library offers no other way to stop. It holds no memory
// but its stack.
static void add_piece(const char *bytes, size_t length, void *context)
{
    struct answer *answer = context;
    if (answer->text.length + length > PS_MAX_NAME_BYTES)
        longjmp(answer->too_long, 1);
    ps_buffer_add(&answer->text, (struct ps_text){bytes, length});
}

static bool demangle_itanium(const char *name, struct answer *answer)
{
    if (setjmp(answer->too_long))
        return false;
    return cplus_demangle_v3_callback(name, DMGL_PARAMS | DMGL_ANSI, add_piece, answer);
}

static void rename_to(struct ps_function *function, struct ps_text answer, const char *tail)
{
    if (answer.length == 0 || answer.length + strlen(tail) > PS_MAX_NAME_BYTES)
        return;
    function->symbol = function->name;
    function->name = ps_format("%.*s%s", (int)answer.length, answer.bytes, tail);
}

// Returns the name if it may be mangled, and otherwise the empty text.
static struct ps_text raw_name(const struct ps_function *function)
{
    const struct ps_text name = ps_text_of(function->symbol ? NULL : function->name);
    for (size_t i = 0; i < name.length; i++)
        if ((uint8_t)name.bytes[i] < ' ')
            return (struct ps_text){0};
    return name;
}

void ps_function_demangle(struct ps_function *function)
{
    struct ps_text name = raw_name(function);
    if (!name.bytes)
        return;
    // 32-bit Windows puts _ or @ before a name, and may put @ and the size of its arguments after it.
    if (ps_text_starts(name, "__Z") || ps_text_starts(name, "@_Z"))
        name = (struct ps_text){name.bytes + 1, name.length - 1};
    if (!ps_text_starts(name, "_Z"))
        return;
    // An ELF symbol's version, or @plt, tells it from its namesakes. A size of arguments does not.
    const char *tail = name.bytes + strcspn(name.bytes, "@");
    uint64_t size = 0;
    char *question = ps_text_copy(ps_text_trim(ps_text_between(name.bytes, tail)));
    struct answer answer = {0};
    if (demangle_itanium(question, &answer))
        rename_to(function, ps_buffer_text(&answer.text),
                  *tail && ps_text_decimal(ps_text_of(tail + 1), &size) ? "" : tail);
    ps_buffer_free(&answer.text);
    free(question);
}

static struct ps_text msvc_question(const struct ps_function *function)
{
    return function->name && function->name[0] == '?' ? ps_text_trim(raw_name(function))
                                                      : (struct ps_text){0};
}

// A line that the end of the output cuts short is not taken.
static bool take_line(struct ps_text *output, struct ps_text *line)
{
    return ps_text_split(output, '\n', line) && output->bytes;
}

// llvm-undname echoes each name, gives the answer if it has one, and then an empty line.
static bool take_answers(struct ps_functions *table, struct ps_text output)
{
    for (size_t i = 0; i < table->count; i++) {
        const struct ps_text question = msvc_question(&table->items[i]);
        struct ps_text line, answer;
        if (question.length == 0)
            continue;
        if (!take_line(&output, &line) || !ps_text_equal(line, question) || !take_line(&output, &answer) ||
            (answer.length > 0 && !take_line(&output, &line)))
            return false;
        rename_to(&table->items[i], answer, "");
    }
    return true;
}

void ps_functions_demangle_msvc(struct ps_functions *table, const struct ps_error *error)
{
    struct ps_buffer questions = {0}, output = {0};
    for (size_t i = 0; i < table->count; i++) {
        const struct ps_text question = msvc_question(&table->items[i]);
        ps_buffer_add(&questions, question);
        if (question.length > 0)
            ps_buffer_add_byte(&questions, '\n');
    }
    char *tool = questions.length > 0 ? ps_process_find("llvm-undname") : NULL;
    const char *const arguments[] = {
        tool, "--no-access-specifier", "--no-calling-convention", "--no-member-type", "--no-return-type",
        NULL};
    struct ps_error fault = {0};
    if (tool && ps_process_run(arguments, ps_buffer_text(&questions), &output, &fault))
        ps_fail(&fault, "%s: did not answer for every name", tool);
    if (tool && !take_answers(table, ps_buffer_text(&output)))
        ps_warn(error, "%s; some names stay mangled", fault.message);
    free(tool);
    ps_buffer_free(&output);
    ps_buffer_free(&questions);
}

void ps_functions_demangle(struct ps_functions *table, const struct ps_error *error)
{
    for (size_t i = 0; i < table->count; i++)
        ps_function_demangle(&table->items[i]);
    ps_functions_demangle_msvc(table, error);
}
