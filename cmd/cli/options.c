// Reading a command line, and answering --help, --version and misuse.
#include "cli.h"

#include "profstream/base/alloc.h"
#include "profstream/base/console.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>

enum { MAX_OPTIONS = 48, OPERAND = 1, FIRST_LONG_CODE = 256 };
enum { ID_HELP = -2, ID_VERSION = -3, ID_RUNNING = -4, ID_ON_CPU = -5 };

struct cli_parser {
    int argc;
    char **argv;
    const struct cli_option *options[MAX_OPTIONS], *current;
    size_t count;
    struct option long_options[MAX_OPTIONS + 1];
    struct ps_buffer letters;
};

static const struct cli_option standard_options[] = {
    {ID_HELP, "help", NULL, "show this help", 'h'},
    {ID_VERSION, "version", NULL, "show the version", 0},
    {0},
};

const struct cli_option cli_activity_options[] = {
    {ID_RUNNING, "running", NULL, "leave out the samples of waiting threads", 0},
    {ID_ON_CPU, "on-cpu", NULL, "also those of threads that wait for a processor", 0},
    {0},
};

// A process is one tool, and warnings reach cli_say with no context.
static const char *tool_name;

void cli_say(const char *message)
{
    struct ps_buffer line = {0};
    ps_buffer_format(&line, "%s: ", tool_name);
    ps_buffer_add_printable(&line, ps_text_of(message));
    ps_buffer_add_byte(&line, '\n');
    ps_console_write(ps_buffer_string(&line));
    ps_buffer_free(&line);
}

void cli_misuse(const struct cli *cli, const char *format, ...)
{
    struct ps_buffer message = {0};
    va_list arguments;
    va_start(arguments, format);
    ps_buffer_vformat(&message, format, arguments);
    va_end(arguments);
    ps_buffer_format(&message, " (see %s --help)", cli->about->name);
    cli_say(ps_buffer_string(&message));
    _Exit(CLI_EXIT_MISUSE);
}

static void add_options(struct cli_parser *parser, const struct cli_option *options)
{
    for (; options && options->id && parser->count < MAX_OPTIONS; options++) {
        const int code = FIRST_LONG_CODE + (int)parser->count;
        parser->long_options[parser->count] =
            (struct option){options->name, options->value ? required_argument : no_argument, NULL, code};
        parser->options[parser->count++] = options;
        if (options->letter)
            ps_buffer_format(&parser->letters, "%c%s", options->letter, options->value ? ":" : "");
    }
}

void cli_options_start(struct cli *cli, const struct cli_about *about, int argc, char **argv)
{
    tool_name = about->name;
    *cli = (struct cli){.about = about, .error.warn = cli_say};
    cli->operands = ps_alloc((size_t)argc + 1, sizeof *cli->operands);
    cli->files = ps_alloc((size_t)argc + 1, sizeof *cli->files);
    cli->parser = ps_alloc(1, sizeof *cli->parser);
    cli->parser->argc = argc;
    cli->parser->argv = argv;
    // `-` hands over operands in order, even under POSIXLY_CORRECT; `:` leaves the messages to us.
    ps_buffer_add_string(&cli->parser->letters, "-:");
    for (size_t i = 0; i < PS_COUNT(about->options); i++)
        add_options(cli->parser, about->options[i]);
    add_options(cli->parser, standard_options);
}

void cli_options_finish(struct cli *cli)
{
    ps_buffer_free(&cli->parser->letters);
    free(cli->parser);
    free(cli->operands);
    free(cli->files);
}

static char *format_usage(const struct cli_option *option)
{
    const char short_form[] = {'-', option->letter, ',', ' ', '\0'};
    return ps_format("%s--%s%s%s", option->letter ? short_form : "", option->name, option->value ? " " : "",
                     option->value ? option->value : "");
}

static void print_help(const struct cli *cli)
{
    enum { USAGE_WIDTH = 24, ROOMY_OPTIONS = 16, MOST_OPTIONS = 21 };
    // With more options than that, lines that say little would push the top off a screen of 24.
    const bool is_roomy = cli->parser->count <= ROOMY_OPTIONS;
    const struct cli_about *about = cli->about;
    printf("usage: %s [OPTION]... %s\n%s\n%s", about->name, about->operands, about->summary,
           is_roomy ? "\n" : "");
    for (size_t i = 0; i < cli->parser->count; i++) {
        const int id = cli->parser->options[i]->id;
        if ((id == ID_HELP && !is_roomy) || (id == ID_VERSION && cli->parser->count > MOST_OPTIONS + 1))
            continue;
        char *usage = format_usage(cli->parser->options[i]);
        printf("  %-*s  %s\n", USAGE_WIDTH, usage, cli->parser->options[i]->help);
        free(usage);
    }
    printf(is_roomy ? "\nexample:\n  %s\n\n" : "example: %s\n", about->example);
    if (cli->parser->count <= MOST_OPTIONS)
        printf("more: man %s, and man 7 profstream for the tour\n", about->name);
}

static _Noreturn void answer(const struct cli *cli, int id)
{
    if (id == ID_HELP)
        print_help(cli);
    else
        printf("%s (profstream) %s\n", cli->about->name, PS_VERSION);
    if (fflush(stdout) == 0)
        _Exit(0);
    struct ps_error error = {0};
    ps_fail_errno(&error, "stdout: cannot write");
    cli_say(error.message);
    _Exit(CLI_EXIT_FAILURE);
}

static const struct cli_option *option_of(const struct cli_parser *parser, int code)
{
    if (code >= FIRST_LONG_CODE)
        return parser->options[code - FIRST_LONG_CODE];
    for (size_t i = 0; code && i < parser->count; i++)
        if (code == parser->options[i]->letter)
            return parser->options[i];
    return NULL;
}

static _Noreturn void refuse_option(const struct cli *cli, int code)
{
    const struct cli_option *known = option_of(cli->parser, optopt);
    if (known && code == ':')
        cli_misuse(cli, "--%s needs a value: %s", known->name, known->value);
    if (known)
        cli_misuse(cli, "--%s takes no value", known->name);
    if (optopt)
        cli_misuse(cli, "unknown option -%c; put -- before a file whose name starts with a dash", optopt);
    cli_misuse(cli, "unknown or ambiguous option %s", cli->parser->argv[optind - 1]);
}

static int read_option(struct cli *cli)
{
    struct cli_parser *parser = cli->parser;
    const char *letters = ps_buffer_string(&parser->letters);
    int code;
    while ((code = getopt_long(parser->argc, parser->argv, letters, parser->long_options, NULL)) == OPERAND)
        cli->operands[cli->operand_count++] = optarg;
    if (code == -1) {
        while (optind < parser->argc)
            cli->operands[cli->operand_count++] = parser->argv[optind++];
        return -1;
    }
    parser->current = option_of(parser, code);
    if (!parser->current)
        refuse_option(cli, code);
    if (parser->current->id == ID_HELP || parser->current->id == ID_VERSION)
        answer(cli, parser->current->id);
    cli->value = optarg;
    if (parser->current->value && !*optarg)
        cli_misuse(cli, "--%s needs a value, and was given an empty one", parser->current->name);
    if (parser->current->value && strstr(parser->current->value, "FILE"))
        cli->files[cli->file_count++] = (struct cli_file){parser->current->id, optarg};
    return parser->current->id;
}

int cli_next_option(struct cli *cli)
{
    int id;
    while ((id = read_option(cli)) == ID_RUNNING || id == ID_ON_CPU)
        cli->activity.flags |= PS_FLAG_WAITING | (id == ID_ON_CPU ? PS_FLAG_QUEUED : 0);
    return id;
}

uint64_t cli_number(struct cli *cli, uint64_t least, uint64_t most)
{
    uint64_t number = 0;
    if (!ps_text_decimal(ps_text_of(cli->value), &number) || number < least || number > most)
        cli_misuse(cli, "--%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'",
                   cli->parser->current->name, least, most, cli->value);
    return number;
}

double cli_real(struct cli *cli, double least, double most)
{
    char *end = NULL;
    const double number = strtod(cli->value, &end);
    if (*end || !(number >= least && number <= most))
        cli_misuse(cli, "--%s takes a number from %g to %g, not '%s'", cli->parser->current->name, least,
                   most, cli->value);
    return number;
}

double cli_size(struct cli *cli)
{
    static const char *const units[][3] = {
        {"", "B", "B"}, {"K", "KB", "KiB"}, {"M", "MB", "MiB"}, {"G", "GB", "GiB"}};
    char *unit = NULL;
    const double number = strtod(cli->value, &unit);
    for (size_t power = 0; unit != cli->value && number >= 0 && power < PS_COUNT(units); power++)
        for (size_t i = 0; i < PS_COUNT(units[power]); i++)
            if (ps_text_is_nocase(ps_text_of(unit), units[power][i]))
                return number * (1 << 10 * power);
    cli_misuse(cli, "--%s takes a size such as 65536, 512K or 16M, not '%s'", cli->parser->current->name,
               cli->value);
}

uint64_t cli_address(struct cli *cli)
{
    uint64_t address = 0;
    if (!ps_text_hex(ps_text_of(cli->value), &address))
        cli_misuse(cli, "--%s takes a hex address such as 0x400000, not '%s'", cli->parser->current->name,
                   cli->value);
    return address;
}

int cli_choice(struct cli *cli)
{
    const struct cli_option *option = cli->parser->current;
    struct ps_text choices = ps_text_of(option->value), choice;
    for (int place = 0; ps_text_split(&choices, '|', &choice); place++)
        if (ps_text_is_nocase(choice, cli->value))
            return place;
    cli_misuse(cli, "--%s takes %s, not '%s'", option->name, option->value, cli->value);
}

const char *cli_environment(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

char *cli_command_line(const struct cli *cli)
{
    struct ps_buffer line = {0};
    ps_buffer_add_string(&line, cli->about->name);
    for (int i = 1; i < cli->parser->argc; i++)
        ps_buffer_add_shell_word(&line, ps_text_of(cli->parser->argv[i]));
    ps_buffer_string(&line);
    return line.bytes;
}
