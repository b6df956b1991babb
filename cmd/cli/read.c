// Feeding a tool's operands to its sink, with progress on a terminal.
#include "cli.h"

#include "profstream/base/alloc.h"
#include "profstream/capture/capture.h"

#include <signal.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum { PROGRESS_DELAY_MS = 1000, PROGRESS_PERIOD_MS = 200 };

enum content { CAPTURE, RAW_STREAM, RESOLVED_STREAM, ANY_STREAM };

struct progress {
    struct cli *cli;
    const struct ps_sink *sink; // that the input feeds, or NULL
    bool wants_progress, shows_progress;
    int64_t next_progress_ms;
};

static int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static bool before_read(void *context, const struct ps_input *input, bool will_wait, struct ps_error *error)
{
    struct progress *progress = context;
    if (will_wait && progress->sink && !ps_sink_flush(progress->sink, error))
        return false;
    // A failure sticks to the output, and the next write reports it.
    if (will_wait)
        ps_output_flush(progress->cli->out, &(struct ps_error){0});
    if (!progress->wants_progress || now_ms() < progress->next_progress_ms)
        return true;
    // The cursor goes back, so that any other message overwrites the figure.
    fprintf(stderr, "%s: %3.0f%%\r", progress->cli->about->name,
            100 * (double)input->offset / (double)input->size);
    progress->shows_progress = true;
    progress->next_progress_ms = now_ms() + PROGRESS_PERIOD_MS;
    return true;
}

bool cli_open_input(struct cli *cli, const char *path, struct ps_input *input)
{
    if (strcmp(path, "-") == 0 && isatty(STDIN_FILENO))
        cli_misuse(cli, "no input: name a file or pipe one in, as in: %s", cli->about->example);
    if (!ps_input_open_operand(input, path, &cli->error))
        return false;
    struct progress *progress = ps_alloc(1, sizeof *progress);
    *progress = (struct progress){cli, NULL, input->size && isatty(STDERR_FILENO), false,
                                  now_ms() + PROGRESS_DELAY_MS};
    input->before_read = before_read;
    input->context = progress;
    return true;
}

void cli_close_input(struct ps_input *input)
{
    struct progress *progress = input->context;
    if (progress && progress->shows_progress)
        fputs("\r\033[K", stderr);
    free(progress);
    ps_input_close(input);
}

static void carry_on(int signal_number)
{
    (void)signal_number;
}

// Ctrl-C is how a recording ends, and it reaches the whole pipeline. A tool that reads a recorder's stream
// ignores the first one, so that it can finish with what was recorded. A second one ends it.
static bool look_for_recorder(void *context, const struct ps_note *note, struct ps_error *error)
{
    (void)context;
    (void)error;
    struct sigaction present;
    if (note->kind == PS_NOTE_CAPTURE && ps_note_value(note, "started_us").bytes &&
        sigaction(SIGINT, NULL, &present) == 0 && present.sa_handler == SIG_DFL)
        sigaction(SIGINT,
                  &(struct sigaction){.sa_handler = carry_on, .sa_flags = (int)(SA_RESETHAND | SA_RESTART)},
                  NULL);
    return true;
}

static bool read_stream(struct cli *cli, struct ps_input *input, enum content content,
                        const struct ps_sink *sink)
{
    const struct ps_sink sinks[] = {{.note = look_for_recorder, .ignores_words = true}, *sink};
    struct ps_tee tee = {sinks, PS_COUNT(sinks)};
    const struct ps_sink both = ps_tee_sink(&tee);
    static const enum ps_stage stages[] = {
        [RAW_STREAM] = PS_STAGE_RAW, [RESOLVED_STREAM] = PS_STAGE_RESOLVED, [ANY_STREAM] = PS_STAGE_ANY};
    return ps_stream_read(input, stages[content], input->size ? sink : &both, &cli->sample_count,
                          &cli->error);
}

static bool read_file(struct cli *cli, const char *path, enum content content, const struct ps_sink *sink)
{
    struct ps_input input;
    bool ok = cli_open_input(cli, path, &input);
    if (ok) {
        ((struct progress *)input.context)->sink = sink;
        ok = content == CAPTURE ? ps_capture_read(&input, sink, &cli->sample_count, &cli->error)
                                : read_stream(cli, &input, content, sink);
        // What was whole is delivered, and a fault in that comes before the one that ended the input.
        ok = ps_sink_flush(sink, &cli->error) && ok;
    }
    cli_close_input(&input);
    if (!ok)
        cli_defer_fault(cli);
    return ok;
}

static bool read_operands(struct cli *cli, enum content content, const struct ps_sink *sink)
{
    bool ok = true;
    for (size_t i = 0; i < PS_MAX(cli->operand_count, 1); i++) {
        ok &= read_file(cli, cli->operand_count ? cli->operands[i] : "-", content, sink);
        // A capture stands alone, but a stream may lean on the `#` lines of the one that failed.
        if (cli->out->failure || (!ok && content != CAPTURE))
            break;
    }
    return ok || cli->sample_count > 0;
}

bool cli_read_captures(struct cli *cli, struct ps_sink sink)
{
    return read_operands(cli, CAPTURE, &sink);
}

bool cli_read_raw(struct cli *cli, struct ps_sink sink)
{
    return read_operands(cli, RAW_STREAM, &sink);
}

bool cli_read_either(struct cli *cli, struct ps_sink sink)
{
    return read_operands(cli, ANY_STREAM, &sink);
}

bool cli_read_resolved(struct cli *cli, struct ps_sink sink)
{
    const struct ps_sink filtered = ps_activity_filter_sink(&cli->activity, sink);
    return read_operands(cli, RESOLVED_STREAM, &filtered);
}

bool cli_read_resolved_file(struct cli *cli, const char *path, struct ps_sink sink)
{
    const uint64_t before = cli->sample_count;
    const struct ps_sink filtered = ps_activity_filter_sink(&cli->activity, sink);
    return read_file(cli, path, RESOLVED_STREAM, &filtered) || cli->sample_count > before;
}
