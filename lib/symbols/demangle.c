// Demangling through llvm-cxxfilt, c++filt and llvm-undname, which read one name a line.
#include "profstream/symbols/demangle.h"

#include "profstream/base/alloc.h"
#include "profstream/base/limits.h"
#include "profstream/base/process.h"

struct scheme {
    const char *tool;
    const char *options[5];
    // Returns the part of a name to ask about, or an empty text if the name is not of this scheme.
    struct ps_text (*question)(struct ps_text name);
    // Takes the answer from the tool's output. It is empty if the tool has none. False at the end.
    bool (*answer)(struct ps_text *output, struct ps_text question, struct ps_text *answer);
};

static struct ps_text itanium_question(struct ps_text name)
{
    // 32-bit Windows puts _ or @ before a name, and may put @ and the size of its arguments after it.
    if (ps_text_starts(name, "__Z") || ps_text_starts(name, "@_Z"))
        name = ps_text_between(name.bytes + 1, name.bytes + name.length);
    if (!ps_text_starts(name, "_Z"))
        return (struct ps_text){0};
    const char *at = ps_text_find(name, "@");
    return at ? ps_text_between(name.bytes, at) : name;
}

static struct ps_text msvc_question(struct ps_text name)
{
    return ps_text_starts(name, "?") ? name : (struct ps_text){0};
}

// A line that the end of the output cuts short is not taken.
static bool take_line(struct ps_text *output, struct ps_text *line)
{
    return ps_text_split(output, '\n', line) && output->bytes;
}

static bool itanium_answer(struct ps_text *output, struct ps_text question, struct ps_text *answer)
{
    if (!take_line(output, answer))
        return false;
    if (ps_text_equal(*answer, question))
        answer->length = 0;
    return true;
}

// llvm-undname echoes the name, gives the answer if it has one, and then an empty line.
static bool msvc_answer(struct ps_text *output, struct ps_text question, struct ps_text *answer)
{
    struct ps_text line;
    return take_line(output, &line) && ps_text_equal(line, question) && take_line(output, answer) &&
           (answer->length == 0 || take_line(output, &line));
}

static const struct scheme schemes[] = {
    {"llvm-cxxfilt", {"--no-strip-underscore"}, itanium_question, itanium_answer},
    // LLVM's does not know some of GCC's names, such as those of templates with an enable_if.
    {"c++filt", {"--no-strip-underscore"}, itanium_question, itanium_answer},
    {"llvm-undname",
     {"--no-access-specifier", "--no-calling-convention", "--no-member-type", "--no-return-type"},
     msvc_question,
     msvc_answer},
};

static struct ps_text question_about(const struct scheme *scheme, const struct ps_function *function)
{
    const struct ps_text question = scheme->question(ps_text_of(function->symbol ? NULL : function->name));
    for (size_t i = 0; i < question.length; i++)
        if ((uint8_t)question.bytes[i] < ' ')
            return (struct ps_text){0};
    return ps_text_trim(question);
}

static void rename_to(struct ps_function *function, struct ps_text answer)
{
    // An ELF symbol's version, or @plt, tells it from its namesakes. A size of arguments does not.
    const char *tail = function->name[0] == '_' ? strchr(function->name, '@') : NULL;
    uint64_t size = 0;
    if (!tail || ps_text_decimal(ps_text_of(tail + 1), &size))
        tail = "";
    if (answer.length == 0 || answer.length + strlen(tail) > PS_MAX_NAME_BYTES)
        return;
    function->symbol = function->name;
    function->name = ps_format("%.*s%s", (int)answer.length, answer.bytes, tail);
}

static bool take_answers(const struct scheme *scheme, struct ps_functions *table, struct ps_text output)
{
    for (size_t i = 0; i < table->count; i++) {
        const struct ps_text question = question_about(scheme, &table->items[i]);
        struct ps_text answer = {0};
        if (question.length > 0 && !scheme->answer(&output, question, &answer))
            return false;
        if (answer.length > 0)
            rename_to(&table->items[i], answer);
    }
    return true;
}

static void ask(const struct scheme *scheme, const char *tool, struct ps_text questions,
                struct ps_functions *table, const struct ps_error *error)
{
    const char *arguments[PS_COUNT(scheme->options) + 1] = {tool};
    memcpy((void *)&arguments[1], (const void *)scheme->options, sizeof scheme->options);
    struct ps_buffer output = {0};
    struct ps_error fault = {0};
    if (ps_process_run(arguments, questions, &output, &fault))
        ps_fail(&fault, "%s: did not answer for every name", tool);
    if (!take_answers(scheme, table, ps_buffer_text(&output)))
        ps_warn(error, "%s; some names stay mangled", fault.message);
    ps_buffer_free(&output);
}

void ps_functions_demangle(struct ps_functions *table, const struct ps_error *error)
{
    for (const struct scheme *scheme = schemes; scheme < schemes + PS_COUNT(schemes); scheme++) {
        struct ps_buffer questions = {0};
        for (size_t i = 0; i < table->count; i++) {
            const struct ps_text question = question_about(scheme, &table->items[i]);
            ps_buffer_add(&questions, question);
            if (question.length > 0)
                ps_buffer_add_byte(&questions, '\n');
        }
        char *tool = questions.length > 0 ? ps_process_find(scheme->tool) : NULL;
        if (tool)
            ask(scheme, tool, ps_buffer_text(&questions), table, error);
        free(tool);
        ps_buffer_free(&questions);
    }
}
