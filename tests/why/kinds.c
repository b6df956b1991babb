// kinds KIND: a game for Linux and Windows that draws to a window at 60 frames a second, with one fault.
// The table at the end lists the kinds. Audio_Thread works a little throughout, and delays no frame.
#include "platform.h"

enum { WIDTH = 320, HEIGHT = 240, FRAMES = 260 };

#ifdef _WIN32
#define MAP(size) VirtualAlloc(NULL, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE)
#define UNMAP(pages, size) VirtualFree(pages, 0, MEM_RELEASE)

static HDC canvas;

static bool open_window(void)
{
    RegisterClassA(&(WNDCLASSA){.lpfnWndProc = DefWindowProcA, .lpszClassName = "game"});
    canvas = GetDC(
        CreateWindowA("game", "game", WS_VISIBLE | WS_POPUP, 0, 0, WIDTH, HEIGHT, NULL, NULL, NULL, NULL));
    return canvas != NULL;
}

static NAMED void Screen_Show(void)
{
    PatBlt(canvas, 0, 0, WIDTH, HEIGHT, DSTINVERT);
    for (MSG message; PeekMessageA(&message, NULL, 0, 0, PM_REMOVE);)
        DispatchMessageA(&message);
}

// Each call is a request to wineserver.
static NAMED void Server_Ask(void)
{
    for (const double end_ms = now_ms() + 70; now_ms() < end_ms;)
        RegQueryValueExA(HKEY_CURRENT_USER, "absent", NULL, NULL, NULL, NULL);
}
#else
#include <X11/Xlib.h>
#include <sys/mman.h>

#define MAP(size) mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)
#define UNMAP(pages, size) munmap(pages, size)

static Display *display;
static Window window;
static GC pen;

static bool open_window(void)
{
    display = XOpenDisplay(NULL);
    if (!display)
        return false;
    window = XCreateWindow(display, DefaultRootWindow(display), 0, 0, WIDTH, HEIGHT, 0, CopyFromParent,
                           InputOutput, CopyFromParent, 0, NULL);
    pen = XCreateGC(display, window, GCFunction, &(XGCValues){.function = GXinvert});
    XMapWindow(display, window);
    XSync(display, False);
    return true;
}

static NAMED void Screen_Show(void)
{
    XFillRectangle(display, window, pen, 0, 0, WIDTH, HEIGHT);
    XSync(display, False);
    sink++;
}

// The X server draws, off the screen, while the game waits for its reply.
static NAMED void Server_Ask(void)
{
    enum { SIDE = 2048 };
    const Pixmap atlas =
        XCreatePixmap(display, window, SIDE, SIDE, (unsigned)DefaultDepth(display, DefaultScreen(display)));
    for (const double end_ms = now_ms() + 70; now_ms() < end_ms;) {
        for (int i = 0; i < 4; i++)
            XFillRectangle(display, atlas, pen, 0, 0, SIDE, SIDE);
        XSync(display, False);
    }
    XFreePixmap(display, atlas);
}
#endif

static uint32_t frame;
static event asked, done, begun, passed_on, resumed;
static volatile bool is_pending;

static bool is_due(uint32_t every)
{
    return frame % every == every / 2;
}

WORK(Audio_Mix, 1)
WORK(World_Draw, 3)
WORK(Spinner_Draw, 0.5)

THREAD(Audio_Thread)
{
    for (;;) {
        Audio_Mix();
        PAUSE(12);
    }
    return 0;
}

static NAMED void Frame_Limit(void)
{
    static double last_ms;
    const double left_ms = last_ms + FRAME_MS - now_ms();
    if (left_ms > 0)
        PAUSE(left_ms);
    last_ms = now_ms();
}

// collector: the loop and a second thread stop at whichever safe point they reach next.

WORK(Gc_Trace, 65)

static inline __attribute__((always_inline)) void run_script(int steps)
{
    for (int i = 0; i < steps; i++) {
        compute(0.5);
        if (is_pending) {
            SIGNAL(begun);
            AWAIT(resumed);
        }
    }
}

THREAD(Gc_Thread)
{
    for (;;) {
        PAUSE(350 + frame * 37 % 100);
        is_pending = true;
        AWAIT(begun);
        AWAIT(begun);
        Gc_Trace();
        is_pending = false;
        SIGNAL(resumed);
        SIGNAL(resumed);
    }
    return 0;
}

THREAD(Weather_Thread)
{
    for (;;) {
        run_script(2);
        PAUSE(3);
    }
    return 0;
}

static NAMED void Script_Doors(void)
{
    run_script(7);
}

static NAMED void Script_Guards(void)
{
    run_script(8);
}

static NAMED void Script_Traps(void)
{
    run_script(9);
}

static void play_collector(void)
{
    if (frame == 0) {
        START(Gc_Thread);
        START(Weather_Thread);
    }
    Script_Doors();
    Script_Guards();
    Script_Traps();
}

// spin and poll: either of two workers takes the job, and the loop never blocks on them.

WORK(Cloth_Solve, 60)

THREAD(Pool_Thread)
{
    for (;;) {
        AWAIT(asked);
        Cloth_Solve();
        is_pending = false;
    }
    return 0;
}

static NAMED void Pool_Join(bool sleeps)
{
    for (int i = 0; frame == 0 && i < 2; i++)
        START(Pool_Thread);
    if (!is_due(29))
        return;
    is_pending = true;
    SIGNAL(asked);
    while (is_pending)
        if (sleeps)
            PAUSE(1);
}

static void play_spin(void)
{
    Pool_Join(false);
}

static void play_poll(void)
{
    Pool_Join(true);
}

// chain: the loop wants a lock, whose owner waits for a third thread.

WORK(Texture_Decode, 70)

THREAD(Decoder_Thread)
{
    for (;;) {
        AWAIT(passed_on);
        Texture_Decode();
        SIGNAL(done);
    }
    return 0;
}

THREAD(Streamer_Thread)
{
    for (;;) {
        AWAIT(asked);
        LOCK();
        SIGNAL(begun);
        SIGNAL(passed_on);
        AWAIT(done);
        UNLOCK();
    }
    return 0;
}

static void play_chain(void)
{
    if (frame == 0) {
        START(Decoder_Thread);
        START(Streamer_Thread);
    }
    if (!is_due(31))
        return;
    SIGNAL(asked);
    AWAIT(begun);
    LOCK();
    UNLOCK();
}

// file: replay.dat is a pipe that `neighbour drain` empties late. options.ini is read at no cost.

static NAMED void Replay_Save(void)
{
    static char block[1 << 17];
    static FILE *replay;
    replay = replay ? replay : fopen("replay.dat", "wb");
    if (!replay || fwrite(block, sizeof block, 1, replay) != 1 || fflush(replay) != 0)
        exit(2);
}

static void play_file(void)
{
    FILE *options = fopen("options.ini", "a+");
    sink += (uint32_t)fgetc(options);
    fclose(options);
    if (is_due(33))
        Replay_Save();
}

// faults and peer

static NAMED void Arena_Clear(void)
{
    enum { SIZE = 16 << 20, PAGE = 4096 };
    for (const double end_ms = now_ms() + 60; now_ms() < end_ms;) {
        volatile char *pages = MAP(SIZE);
        for (size_t i = 0; i < SIZE; i += PAGE)
            pages[i] = 0;
        UNMAP((void *)pages, SIZE);
    }
}

static void play_faults(void)
{
    if (is_due(27))
        Arena_Clear();
}

static void play_peer(void)
{
    if (is_due(27))
        Server_Ask();
}

// interpreter: two jobs of different sizes and rhythms lie under the same dispatchers, at varying depths.

WORK(Json_Parse, 90)
WORK(Nav_Bake, 40)
WORK(Actor_Think, 2)

static NAMED void Vm_Execute(void (*native)(void), uint32_t depth);

static NAMED void Vm_Call(void (*native)(void), uint32_t depth)
{
    if (depth > 0)
        Vm_Execute(native, depth - 1);
    else
        native();
    sink++;
}

static NAMED void Vm_Protect(void (*native)(void), uint32_t depth)
{
    Vm_Call(native, depth);
    sink++;
}

static NAMED void Vm_Execute(void (*native)(void), uint32_t depth)
{
    (depth % 2 ? Vm_Protect : Vm_Call)(native, depth);
    sink++;
}

static void play_interpreter(void)
{
    Vm_Execute(Actor_Think, frame % 4);
    if (is_due(47))
        Vm_Execute(Json_Parse, frame % 3);
    else if (is_due(20))
        Vm_Execute(Nav_Bake, frame % 3);
}

// pacing: every third frame is shown late. timer: a second limiter waits for a coarse clock.

WORK(Shadows_Refresh, 8)

static void play_pacing(void)
{
    if (is_due(3))
        Shadows_Refresh();
}

static NAMED void Timer_Await(void)
{
    static double due_ms;
    due_ms = (frame ? due_ms : now_ms()) + 25;
    while (now_ms() < due_ms)
        PAUSE(10);
}

// creep: the limiter hides the growth at first.

WORK(Decals_Sort, frame / 11.0)
WORK(Terrain_Draw, 6)

static void play_creep(void)
{
    Terrain_Draw();
    Decals_Sort();
}

// Loads: before the first frame, and behind a spinner that the loop draws, or a thread, or the loader itself.

WORK(Mesh_Weld, 9)
WORK(Index_Build, 2)

static NAMED void Map_Build(bool draws)
{
    for (int i = 0; i < 220; i++) {
        Mesh_Weld();
        Index_Build();
        if (draws && i % 2)
            Screen_Show();
    }
    is_pending = false;
}

static NAMED void Spinner_Turn(void)
{
    while (is_pending) {
        Spinner_Draw();
        Screen_Show();
        Frame_Limit();
    }
}

THREAD(Builder_Thread)
{
    Map_Build(false);
    return 0;
}

THREAD(Spinner_Thread)
{
    Spinner_Turn();
    SIGNAL(done);
    return 0;
}

static void play_start(void)
{
    if (frame == 0)
        Map_Build(false);
}

static void play_spinner(void)
{
    if (frame != 90)
        return;
    is_pending = true;
    START(Builder_Thread);
    Spinner_Turn();
}

static void play_splash(void)
{
    if (frame != 90)
        return;
    is_pending = true;
    START(Spinner_Thread);
    Map_Build(false);
    AWAIT(done);
}

static void play_slices(void)
{
    if (frame == 90)
        Map_Build(true);
}

// steady and rival

WORK(Crowd_Step, 5)

static NAMED void Game_Run(void (*play)(void))
{
    for (; frame < FRAMES; frame++) {
        play();
        World_Draw();
        Screen_Show();
        Frame_Limit();
    }
    sink++;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*play)(void);
    } kinds[] = {{"collector", play_collector}, {"spin", play_spin},       {"poll", play_poll},
                 {"chain", play_chain},         {"file", play_file},       {"faults", play_faults},
                 {"peer", play_peer},           {"rival", Crowd_Step},     {"interpreter", play_interpreter},
                 {"pacing", play_pacing},       {"timer", Timer_Await},    {"creep", play_creep},
                 {"start", play_start},         {"spinner", play_spinner}, {"splash", play_splash},
                 {"slices", play_slices},       {"steady", Crowd_Step}};
    if (argc != 2 || !set_up(strcmp(argv[1], "rival") == 0) || !open_window())
        return 2;
    event *const events[] = {&asked, &done, &begun, &passed_on, &resumed};
    for (size_t i = 0; i < sizeof events / sizeof events[0]; i++)
        make_event(events[i]);
    START(Audio_Thread);
    for (size_t i = 0; i < sizeof kinds / sizeof kinds[0]; i++)
        if (strcmp(argv[1], kinds[i].name) == 0)
            Game_Run(kinds[i].play);
    printf("drew %u frames\n", frame);
    return frame == 0;
}
