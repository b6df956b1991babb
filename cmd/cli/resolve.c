// The resolver's options.
#define _GNU_SOURCE // sched_getaffinity
#include "resolve.h"

#include "profstream/base/alloc.h"
#include "profstream/symbols/module_lists.h"

#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

// One thread reads and writes for all, so more than the usual would only take memory.
enum { MOST_USUAL_JOBS = 6, MOST_JOBS = 256 };

enum {
    IMAGE = CLI_SHARED_IDS + 50,
    IMAGES,
    SYMBOLS,
    CATALOGUE,
    EXPORTS,
    ALSO,
    METHOD,
    RECURSION,
    BASE,
    FORCE,
    FUNCTIONS,
    NO_DEMANGLE,
    ALL_MODULES,
    JOBS,
};

const struct cli_option cli_resolve_options[] = {
    {ALL_MODULES, "all-modules", NULL, "add every other module to those of --image", 'a'},
    {IMAGE, "image", "FILE", "the exe, a dump of it, or a DLL; may repeat", 0},
    {FUNCTIONS, "functions", "FILE", "a list of names; also MODULE=FILE, or a DIR of them", 0},
    {EXPORTS, "exports", "DIR", "names from Ghidra's JSON exports ($PS_EXPORTS)", 0},
    {IMAGES, "images", "DIR", "look for images and dumps under DIR ($PS_IMAGES)", 0},
    {SYMBOLS, "symbols", "DIR", "look for PDBs and debug files in DIR ($PS_SYMBOLS)", 0},
    {CATALOGUE, "catalogue", "DIR", "says which dump to read ($PS_CATALOGUE)", 0},
    {ALSO, "also", "ID", "add each function's address in the build ID", 0},
    {METHOD, "method", "chain|classic", "how callers are found (default: chain)", 0},
    {RECURSION, "recursion", NULL, "keep every level of a recursive run", 0},
    {BASE, "base", "ADDRESS", "where the image loaded, if # lines are lost", 0},
    {NO_DEMANGLE, "no-demangle", NULL, "leave C++ names as they are", 0},
    {FORCE, "force", NULL, "go on although a build or a list does not fit", 0},
    {JOBS, "jobs", "N", "resolve on N threads (default: the cores, up to 6)", 0},
    {0},
};

// Each module's file stays open, and a process may have more modules than the usual limit on open files.
static void allow_many_files(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

static uint32_t count_cores(void)
{
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        return (uint32_t)CPU_COUNT(&allowed);
#endif
    const long online = sysconf(_SC_NPROCESSORS_ONLN);
    return online > 0 ? (uint32_t)online : 1;
}

static bool is_pipe(int descriptor)
{
    struct stat status;
    return fstat(descriptor, &status) == 0 && S_ISFIFO(status.st_mode);
}

// In the middle of a pipeline the stages on either side need a core between them, and each job costs some
// work.
static uint32_t usual_jobs(void)
{
    uint32_t cores = count_cores();
    if (cores > 1 && is_pipe(STDIN_FILENO) && is_pipe(STDOUT_FILENO))
        cores--;
    return PS_MIN(cores, MOST_USUAL_JOBS);
}

struct ps_resolve_options cli_resolve_defaults(void)
{
    allow_many_files();
    return (struct ps_resolve_options){
        .image_count = 1,
        .jobs = usual_jobs(),
        .images_folder = cli_environment("PS_IMAGES"),
        .symbols_folder = cli_environment("PS_SYMBOLS"),
        .catalogue_folder = cli_environment("PS_CATALOGUE"),
        .exports_folder = cli_environment("PS_EXPORTS"),
    };
}

static void add_image(struct cli *cli, struct ps_resolve_options *options)
{
    // Options that came before the first --image belong to it.
    if (options->images[0].path && options->image_count++ == PS_MAX_IMAGES)
        cli_misuse(cli, "more --image options than the limit of %d", PS_MAX_IMAGES);
    options->images[options->image_count - 1].path = cli->value;
}

static void add_list(struct cli *cli, struct ps_resolve_options *options, struct ps_image_choice *image)
{
    if (ps_is_by_module(cli->value)) {
        if (options->module_list_count == PS_MAX_IMAGES)
            cli_misuse(cli, "more --functions options than the limit of %d", PS_MAX_IMAGES);
        options->module_lists[options->module_list_count++] = cli->value;
        return;
    }
    if (image->functions)
        cli_misuse(cli, "two --functions for one image; each belongs to the --image before it, unless it is "
                        "written as MODULE=FILE");
    image->functions = cli->value;
}

void cli_set_resolve_option(struct cli *cli, int option, struct ps_resolve_options *options)
{
    struct ps_image_choice *image = &options->images[options->image_count - 1];
    switch (option) {
    case ALL_MODULES:
        options->shows_all_modules = true;
        break;
    case JOBS:
        options->jobs = (uint32_t)cli_number(cli, 1, MOST_JOBS);
        break;
    case IMAGE:
        add_image(cli, options);
        break;
    case FUNCTIONS:
        add_list(cli, options, image);
        break;
    case NO_DEMANGLE:
        options->keeps_mangling = true;
        break;
    case IMAGES:
        options->images_folder = cli->value;
        break;
    case SYMBOLS:
        options->symbols_folder = cli->value;
        break;
    case CATALOGUE:
        options->catalogue_folder = cli->value;
        break;
    case EXPORTS:
        options->exports_folder = cli->value;
        break;
    case ALSO:
        options->also_id = cli->value;
        break;
    case METHOD:
        options->method = (enum ps_method)cli_choice(cli);
        break;
    case RECURSION:
        options->keeps_recursion = true;
        break;
    case BASE:
        image->has_base = true;
        image->base = cli_address(cli);
        break;
    case FORCE:
        options->force = true;
        break;
    default:
        break;
    }
    if (options->shows_all_modules && options->method == PS_METHOD_CLASSIC)
        cli_misuse(cli, "the classic method knows only the functions in a list, so it cannot go with -a");
}
