// stripped SECONDS: a game with three stutters, to be built without symbols. Only RTTI tells what the first
// is, only a table of commands the second, and only a message the third.
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#ifdef _WIN32
#include <windows.h>
#define PAUSE(ms) Sleep(ms)
#else
#include <unistd.h>
#define PAUSE(ms) usleep(1000 * (ms))
#endif

#define APART __attribute__((noipa))

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

static volatile unsigned sink;

static inline __attribute__((always_inline)) void compute(int ms)
{
    for (const auto end = Clock::now() + milliseconds(ms); Clock::now() < end;)
        for (unsigned i = 0; i < 20000; i++)
            sink = sink + i;
}

struct CEntity {
    virtual int Kind() const = 0;
    virtual void Think() = 0;
    virtual void Rebuild() = 0;
};

struct CTerrainTile : CEntity {
    int Kind() const override { return 1; }
    void Think() override { compute(1); }
    void Rebuild() override { compute(70); }
};

struct CPlayer : CEntity {
    int Kind() const override { return 2; }
    void Think() override { compute(2); }
    void Rebuild() override { sink = 0; }
};

static APART void update(CEntity *entity, bool is_stale)
{
    if (is_stale)
        entity->Rebuild();
    entity->Think();
    sink = entity->Kind();
}

static void compress() { compute(90); }
static void god() { sink = 7; }
static void noclip() { sink = 8; }
static void quit() { std::exit(0); }

static const struct {
    const char *name;
    void (*run)();
} commands[] = {{"god", god}, {"compress", compress}, {"noclip", noclip}, {"quit", quit}};

static APART void execute(const char *name)
{
    for (const auto &command : commands)
        if (std::strcmp(command.name, name) == 0)
            command.run();
}

static APART void mix(int ms) { compute(ms); }

static APART void precache(int count)
{
    mix(110);
    if (count < 0)
        std::fprintf(stderr, "S_PrecacheSounds: bad count %i\n", count);
}

// Frames are counted by its calls, and the test reads its address before it strips the game.
extern "C" APART void present()
{
    PAUSE(10);
    sink = 0;
}

int main(int argc, char **argv)
{
    CEntity *const entities[] = {new CTerrainTile, new CPlayer};
    const auto end = Clock::now() + std::chrono::seconds(argc > 1 ? std::atoi(argv[1]) : 5);
    for (int frame = 0; Clock::now() < end; frame++) {
        for (CEntity *entity : entities)
            update(entity, frame % 61 == 20);
        execute(frame % 67 == 40 ? "compress" : "god");
        if (frame % 71 == 58)
            precache(frame);
        present();
    }
}
