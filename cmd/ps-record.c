// ps-record: sample a live program into raw stream lines. This file also builds for Windows.
#include "cli/cli.h"

#include "profstream/base/alloc.h"
#include "profstream/record/record.h"

#include <inttypes.h>

enum { PID = 1, EXE, HZ, DURATION, LAST, BUFFER, FRAME_CALL, FRAME_COUNTER, DUMP, OUTPUT };
enum { DEFAULT_HZ = 99, MOST_HZ = 1000, ATTACHED_SECONDS = 60 };
enum { LEAST_BUFFER = 4 << 10, DEFAULT_BUFFER = 16 << 20, LAST_BUFFER = 256 << 20, MOST_BUFFER = 512 << 20 };

static const struct cli_option own_options[] = {
    {PID, "pid", "PID", "record this running process", 'p'},
    {EXE, "exe", "NAME", "wait for the process of this name, and record it", 0},
    {HZ, "hz", "N", "ticks a second, from 1 to 1000 (99)", 0},
    {DURATION, "duration", "SECONDS", "time limit, or 0 (60; 0 with a command or --last)", 0},
    {LAST, "last", "SECONDS", "keep only the last; write at the end and on SIGUSR1", 0},
    {BUFFER, "buffer", "SIZE", "memory for a slow reader (16M), or --last (256M)", 0},
    {FRAME_CALL, "frame-call", "FUNCTION", "count its calls as frames; auto uses the display", 0},
    {FRAME_COUNTER, "frame-counter", "ADDRESS", "read the program's 32-bit frame count here", 0},
    {DUMP, "dump", "DIR", "save each module here as it is in memory, unpacked", 0},
    {OUTPUT, "output", "FILE", "write here, not to standard output", 'o'},
    {0},
};

static const struct cli_about about = {
    "ps-record",
    "-p PID | --exe NAME | -- COMMAND...",
    "Sample every thread of a live program, native or under Wine.",
    "ps-record -- wine game.exe | ps-resolve | ps-why",
    {own_options},
};

struct request {
    struct ps_record_options options;
    struct ps_buffer clamped;
    bool has_duration;
};

static uint32_t clamp(const struct cli *cli, struct request *request, const char *name, double asked,
                      uint32_t least, uint32_t most)
{
    if (asked >= least && asked <= most)
        return (uint32_t)(asked + 0.5);
    const uint32_t given = asked < least ? least : most;
    ps_warn(&cli->error, "--%s %s is out of range, and was clamped to %" PRIu32, name, cli->value, given);
    ps_buffer_format(&request->clamped, "%s%s", request->clamped.length ? "," : "", name);
    request->options.clamped = ps_buffer_string(&request->clamped);
    return given;
}

static struct ps_frame_call read_frame_call(const struct cli *cli)
{
    const struct ps_text text = ps_text_of(cli->value);
    const char *end = text.bytes + text.length;
    // A C++ operator's name may hold either sign.
    const char *cxx_operator = ps_text_find(text, "operator");
    const struct ps_text head = ps_text_between(text.bytes, cxx_operator ? cxx_operator : end);
    const char *bang = ps_text_last_byte(head, '!'), *plus = ps_text_last_byte(head, '+');
    const char *separator = bang ? bang : plus;
    struct ps_frame_call call = {.kind = PS_FRAME_CALL_NAME, .text = cli->value, .name = text};
    if (separator) {
        call.module = ps_text_between(text.bytes, separator);
        call.name = ps_text_between(separator + 1, end);
    }
    if (ps_text_is(text, "auto"))
        call.kind = PS_FRAME_CALL_AUTO;
    else if (ps_text_is(text, "none"))
        call.kind = PS_FRAME_CALL_NONE;
    else if (!bang && ps_text_address(call.name, &call.address))
        call.kind = PS_FRAME_CALL_ADDRESS;
    const bool lacks_offset = !bang && plus && call.kind != PS_FRAME_CALL_ADDRESS;
    if (call.name.length == 0 || separator == text.bytes || lacks_offset)
        cli_misuse(cli,
                   "--frame-call takes NAME, MODULE!NAME, MODULE+0xOFFSET, 0xADDRESS, auto or none, not `%s`",
                   cli->value);
    return call;
}

static void set_option(struct cli *cli, int option, struct request *request)
{
    struct ps_record_options *options = &request->options;
    if (option == PID) {
        options->pid = (uint32_t)cli_number(cli, 1, INT32_MAX);
    } else if (option == EXE) {
        options->exe = cli->value;
    } else if (option == HZ) {
        options->hz = clamp(cli, request, "hz", cli_real(cli, 0, 1e18), 1, MOST_HZ);
    } else if (option == DURATION) {
        const double seconds = cli_real(cli, 0, 1e9);
        options->duration_us = seconds > 0 ? (uint64_t)PS_MAX(seconds * 1e6, 1) : 0;
        request->has_duration = true;
    } else if (option == LAST) {
        options->last_us = (uint64_t)(cli_real(cli, 0.001, 1e9) * 1e6);
    } else if (option == DUMP) {
        options->dump_folder = cli->value;
    } else if (option == BUFFER) {
        options->buffer_bytes = clamp(cli, request, "buffer", cli_size(cli), LEAST_BUFFER, MOST_BUFFER);
    } else if (option == FRAME_CALL) {
        options->frame_call = read_frame_call(cli);
    } else if (option == FRAME_COUNTER) {
        options->frame_counter = cli_address(cli);
        options->has_frame_counter = true;
    } else {
        options->output_path = strcmp(cli->value, "-") == 0 ? NULL : cli->value;
    }
}

static void choose_target(const struct cli *cli, struct request *request)
{
    struct ps_record_options *options = &request->options;
    options->command = cli->operand_count ? cli->operands : NULL;
    if (!options->pid && !options->exe && !options->command)
        cli_misuse(cli, "say what to record: -p PID, --exe NAME or -- COMMAND");
    if (options->pid && (options->exe || options->command))
        cli_misuse(cli, "-p names the process, so it goes with neither --exe nor a command");
    if (!request->has_duration && !options->command && !options->last_us)
        options->duration_us = ATTACHED_SECONDS * UINT64_C(1000000);
    if (!options->buffer_bytes)
        options->buffer_bytes = options->last_us ? LAST_BUFFER : DEFAULT_BUFFER;
}

static void choose_frames(const struct cli *cli, struct ps_record_options *options)
{
    if (!options->has_frame_counter)
        return;
    if (options->frame_call.text && options->frame_call.kind != PS_FRAME_CALL_NONE)
        cli_misuse(cli, "--frame-call and --frame-counter both number the frames; give only one");
    options->frame_call.kind = PS_FRAME_CALL_NONE;
}

int main(int argc, char **argv)
{
    struct request request = {.options = {.hz = DEFAULT_HZ}};
    struct cli cli;
    cli_options_start(&cli, &about, argc, argv);
    for (int option; (option = cli_next_option(&cli)) != -1;)
        set_option(&cli, option, &request);
    choose_target(&cli, &request);
    choose_frames(&cli, &request.options);

    struct ps_record_summary summary;
    const bool ok = ps_record(&request.options, &summary, &cli.error);
    if (ok && summary.timed_out && !request.has_duration)
        ps_warn(&cli.error, "stopped after %d seconds; --duration sets another limit", ATTACHED_SECONDS);
    if (!ok)
        cli_say(cli.error.message);
    else if (summary.ticks == 0)
        cli_say("the recording ended before its first tick");
    else
        ps_record_report_figures(&summary, request.options.hz, &cli.error);
    if (ok && summary.ticks > 0 && request.options.has_frame_counter)
        ps_warn(&cli.error, "frames were numbered by the counter at 0x%" PRIx64,
                request.options.frame_counter);
    if (ok || summary.ticks == 0)
        ps_record_report_fate(&summary, &cli.error);
    ps_buffer_free(&request.clamped);
    cli_options_finish(&cli);
    return ok ? 0 : CLI_EXIT_FAILURE;
}
