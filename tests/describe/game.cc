// Functions of each kind that can be described. It is only ever linked, with no library, and never run.
#define APART extern "C" __attribute__((noinline, used))

volatile int state;
void (*volatile sink)(const char *, const void *, int);
typedef void command();

// No two functions have the same code, which a compiler might merge.
#define WORK state = state * 3 + __LINE__

APART void say(const char *text, const char *more = nullptr, const char *most = nullptr)
{
    sink(text, more, most != nullptr);
}

struct Entity {
    virtual void think();
    virtual void draw();
    virtual void save();
};
struct Audible {
    virtual void play();
    virtual void mute();
};
namespace world
{
struct Tile : Entity {
    void draw() override;
    virtual void erode();
};
} // namespace world
struct Lava : world::Tile, Audible {
    void save() override;
    void mute() override;
};

#define METHOD(name)                                                                                         \
    void name()                                                                                              \
    {                                                                                                        \
        WORK;                                                                                                \
    }
#define FUNCTION(name) APART METHOD(name)

METHOD(Entity::think)
METHOD(Entity::draw)
METHOD(Entity::save)
METHOD(Audible::play)
METHOD(Audible::mute)
METHOD(world::Tile::draw)
METHOD(world::Tile::erode)
METHOD(Lava::save)
METHOD(Lava::mute)

Entity entity;
Audible audible;
world::Tile tile;
Lava lava;

FUNCTION(do_jump)
FUNCTION(do_duck)
FUNCTION(do_quit)
FUNCTION(do_load)
FUNCTION(do_pack)
FUNCTION(do_send)
FUNCTION(do_spawn)
FUNCTION(do_north)
FUNCTION(do_south)
FUNCTION(do_west)
FUNCTION(do_nothing)
FUNCTION(do_noclip)
FUNCTION(do_teleport)
FUNCTION(do_give)

struct {
    const char *name;
    command *run;
} name_first[] = {{"+jump", do_jump}, {"duck", do_duck}, {"quit", do_quit}, {}};

struct {
    command *run;
    int flags;
    const char *name;
} name_last[] = {{do_load, 1, "load"}, {do_pack, 2, "compress"}, {do_send, 3, "send"}, {}};

struct {
    char name[16];
    command *run;
} name_inside[] = {
    {"noclip_player", do_noclip}, {"teleport_player", do_teleport}, {"give_everything", do_give}, {}};

APART void add_command(const char *name, command *run, const char *help)
{
    sink(name, (const void *)run, help != nullptr);
}

APART void push_function(command *run)
{
    sink(nullptr, (const void *)run, 0);
}

APART void bind_script()
{
    push_function(do_north);
    say("north");
    push_function(do_south);
    say("south");
    push_function(do_west);
    say("west");
}

APART void draw_column()
{
    say("Out of luck here");
    say("R_DrawColumn: %i to %i");
}

APART void check_path()
{
    say("depth < limit", "src/ai/path.cpp", "find_path");
}

APART void check_mesh()
{
    say("C:\\game\\mesh.cpp");
}

APART void load_level()
{
    say("Out of luck here");
    say("Loading level\t%s\n");
}

APART void two_inlined()
{
    say("S_StartSound: bad id");
    say("S_StopSound: id");
}

APART void only_common()
{
    say("Out of luck here");
    WORK;
}

APART void also_common()
{
    WORK;
    say("Out of luck here");
}

extern "C" void start()
{
    add_command("spawn", do_spawn, "Put a monster here");
    if (state)
        push_function(do_nothing);
    const void *const kept[] = {name_first, name_last, name_inside, &entity, &audible, &tile, &lava};
    sink(nullptr, kept, 0);
}

// What type information points to, in place of the C++ library's.
#ifdef _MSC_VER
const void *type_info_table[4] __asm__("??_7type_info@@6B@");
#else
#define ABI_TABLE(name, symbol)                                                                              \
    const void *name[4] __asm__(PREFIX "_ZTVN10__cxxabiv1" symbol "class_type_infoE")
#if defined(_WIN32) && !defined(_WIN64)
#define PREFIX "_"
#else
#define PREFIX ""
#endif
ABI_TABLE(plain_table, "17__");
ABI_TABLE(single_table, "20__si_");
ABI_TABLE(multiple_table, "21__vmi_");
#endif
