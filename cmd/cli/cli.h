// The command-line layer that every tool shares: options, messages, inputs and the exit status.
#ifndef PROFSTREAM_CLI_CLI_H
#define PROFSTREAM_CLI_CLI_H

#include "profstream/profile/overview/activity_filter.h"
#include "profstream/stream/stream.h"

enum { CLI_EXIT_FAILURE = 1, CLI_EXIT_MISUSE = 2 };

struct cli_option {
    int id;            // above 0. Ids from CLI_SHARED_IDS on belong to options that several tools share
    const char *name;  // without the dashes
    const char *value; // as --help shows it: FILE, DIR, N, or choices as a|b|c. NULL if it takes none
    const char *help;
    char letter; // the short form, or 0
};

enum { CLI_SHARED_IDS = 100 };

struct cli_about {
    const char *name;
    const char *operands; // for the usage line
    const char *summary;
    const char *example;
    const struct cli_option *options[4]; // lists, each ended by a zeroed option
};

struct cli {
    const struct cli_about *about;
    const char *value; // of the option that cli_next_option last returned
    const char **operands;
    size_t operand_count;
    struct cli_file {
        int option;
        const char *path;
    } * files; // the values of the options that take a FILE
    size_t file_count;
    struct ps_output *out; // standard output
    struct ps_error error;
    uint64_t sample_count;              // read so far
    struct ps_activity_filter activity; // as cli_activity_options set it; every resolved stream passes it

    struct cli_parser *parser;
    struct ps_buffer faults; // messages that wait for cli_finish, so that they follow the output
};

// options.c

// --running and --on-cpu. A view only lists them: cli_next_option takes them itself.
extern const struct cli_option cli_activity_options[];

// Returns the next option's id, or -1 when all are read and the operands are set. Answers --help and
// --version, and ends the process on misuse.
int cli_next_option(struct cli *cli);

// Each converts the present option's value, or ends the process with status 2.
uint64_t cli_number(struct cli *cli, uint64_t least, uint64_t most);
double cli_real(struct cli *cli, double least, double most);
double cli_size(struct cli *cli); // in bytes
uint64_t cli_address(struct cli *cli);
int cli_choice(struct cli *cli); // its place among the option's choices, from 0

// Returns a variable of the environment, or NULL if it is unset or empty.
const char *cli_environment(const char *name);

// Returns the command as a shell would take it, for the caller to free.
char *cli_command_line(const struct cli *cli);

// Says what is wrong with the command line, and ends the process with status 2.
_Noreturn void cli_misuse(const struct cli *cli, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

// Prints `tool: message` on stderr, with control characters made harmless.
void cli_say(const char *message);

// Set up and release the members that the calls above use. cli_start and cli_finish call them.
void cli_options_start(struct cli *cli, const struct cli_about *about, int argc, char **argv);
void cli_options_finish(struct cli *cli);

// run.c

struct cli cli_start(const struct cli_about *about, int argc, char **argv);

// Closes standard output, prints the faults, and `error` too if not `ok`, and returns the exit status.
int cli_finish(struct cli *cli, bool ok);

// Keeps `error` for cli_finish, which will then fail.
void cli_defer_fault(struct cli *cli);

// Says whether standard output is a terminal that wants colour.
bool cli_wants_colour(void);

// read.c

// Opens an input that flushes standard output before it waits, and shows progress. Ends the process with
// advice if it would wait for somebody to type. Close it with cli_close_input, even after a failure.
bool cli_open_input(struct cli *cli, const char *path, struct ps_input *input);
void cli_close_input(struct ps_input *input);

// Each feeds the operands, or standard input, to `sink`. It returns true if there is something to report:
// all was read, or samples came before the fault, which is then deferred.
bool cli_read_captures(struct cli *cli, struct ps_sink sink);
bool cli_read_raw(struct cli *cli, struct ps_sink sink);
bool cli_read_resolved(struct cli *cli, struct ps_sink sink);
bool cli_read_either(struct cli *cli, struct ps_sink sink); // raw or resolved

// The same for one resolved stream.
bool cli_read_resolved_file(struct cli *cli, const char *path, struct ps_sink sink);

// write.c

// Opens the file that `option` named. Ends the process with status 2 if the tool also reads it.
bool cli_open_output(struct cli *cli, int option, const char *path, struct ps_output *output);

// As ps_output_finish, but a file that exists is not replaced when there were no samples.
bool cli_finish_output(struct cli *cli, struct ps_output *output, bool ok);

#endif
