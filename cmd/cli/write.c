// Writing a file that an option names, without destroying one.
#include "cli.h"

#include <sys/stat.h>
#include <unistd.h>

static bool is_file(const char *path, const struct stat *file)
{
    struct stat status;
    return (strcmp(path, "-") == 0 ? fstat(STDIN_FILENO, &status) : stat(path, &status)) == 0 &&
           status.st_dev == file->st_dev && status.st_ino == file->st_ino;
}

static bool is_input(const struct cli *cli, int option, const struct stat *file)
{
    bool found = cli->operand_count == 0 && is_file("-", file);
    for (size_t i = 0; i < cli->operand_count; i++)
        found |= is_file(cli->operands[i], file);
    for (size_t i = 0; i < cli->file_count; i++) {
        // A value may be MODULE=FILE.
        const char *path = cli->files[i].path, *equals = strchr(path, '=');
        if (cli->files[i].option != option)
            found |= is_file(path, file) || (equals && is_file(equals + 1, file));
    }
    return found;
}

bool cli_open_output(struct cli *cli, int option, const char *path, struct ps_output *output)
{
    struct stat file;
    if (strcmp(path, "-") != 0 && stat(path, &file) == 0 && S_ISREG(file.st_mode) &&
        is_input(cli, option, &file))
        cli_misuse(cli, "%s is also an input, which writing it would destroy; name another file", path);
    return ps_output_open_file(output, path, &cli->error);
}

bool cli_finish_output(struct cli *cli, struct ps_output *output, bool ok)
{
    if (!ok || cli->sample_count > 0 || !output->replacement || access(output->name, F_OK) != 0)
        return ps_output_finish(output, ok, &cli->error);
    ps_warn(&cli->error, "%s is left as it was", output->name);
    ps_output_abandon(output);
    return true;
}
