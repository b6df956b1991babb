// The start and the end of a tool's run.
#include "cli.h"

#include "profstream/base/alloc.h"

#include <signal.h>
#include <unistd.h>

struct cli cli_start(const struct cli_about *about, int argc, char **argv)
{
    // A closed pipe ends us silently, whatever our parent chose; a file size limit is a write error.
    signal(SIGPIPE, SIG_DFL);
    signal(SIGXFSZ, SIG_IGN);
    struct cli cli;
    cli_options_start(&cli, about, argc, argv);
    cli.out = ps_alloc(1, sizeof *cli.out);
    ps_output_open(cli.out, STDOUT_FILENO, "stdout");
    return cli;
}

void cli_defer_fault(struct cli *cli)
{
    // A failed write is met again by each later one, and is worth saying once.
    if (ps_text_find(ps_buffer_text(&cli->faults), cli->error.message))
        return;
    ps_buffer_add_string(&cli->faults, cli->error.message);
    ps_buffer_add_byte(&cli->faults, '\0');
}

static void warn_of_idle_filter(const struct cli *cli)
{
    if (!cli->activity.flags || cli->activity.left_out > 0 || cli->sample_count == 0)
        return;
    if (cli->activity.flags & PS_FLAG_QUEUED)
        cli_say("the stream marks no sample as waiting or queued, so --on-cpu left nothing out");
    else
        cli_say("the stream marks no sample as waiting, so --running left nothing out");
}

int cli_finish(struct cli *cli, bool ok)
{
    if (ok)
        warn_of_idle_filter(cli);
    if (!ok)
        cli_defer_fault(cli);
    if (!ps_output_close(cli->out, &cli->error))
        cli_defer_fault(cli);
    for (size_t at = 0; at < cli->faults.length; at += strlen(cli->faults.bytes + at) + 1)
        cli_say(cli->faults.bytes + at);
    const int status = ok && cli->faults.length == 0 ? 0 : CLI_EXIT_FAILURE;
    ps_buffer_free(&cli->faults);
    free(cli->out);
    cli_options_finish(cli);
    return status;
}

bool cli_wants_colour(void)
{
    const char *refusal = getenv("NO_COLOR"), *terminal = getenv("TERM");
    return isatty(STDOUT_FILENO) && !(refusal && *refusal) && terminal && strcmp(terminal, "dumb") != 0;
}
