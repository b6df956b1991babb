// A game that draws with Xlib, for game.h. In place of an API it takes a way of drawing:
//     whole     one fill of the window
//     sprites   a fill, and then many small ones
//     swarm     as `whole`, with 100,000 points in each frame until halfway
//     strips    the window in four parts
//     twice     two fills of the window
//     pair      a fill of each of two windows
//     replace   as `whole`, but halfway the window gives way to a new one
//     hide      as `whole`, but halfway the window is unmapped for a while
//     bypass    as `whole`, but halfway it stops drawing, and only calls its present function
//     host      prints the id of its window, and waits for input; PARENT_WINDOW puts a game inside it
#include "game.h"

#include <X11/Xlib.h>
#include <poll.h>

static Display *display;
static Window window, second;
static const char *way;
static int halfway;

static int is(const char *name)
{
    return strcmp(way, name) == 0;
}

// It has no background, so the server draws nothing in it.
static Window open_window(Display *client, Window parent, int x)
{
    const Window opened = XCreateWindow(client, parent, x, 0, WIDTH, HEIGHT, 0, CopyFromParent, InputOutput,
                                        CopyFromParent, 0, NULL);
    XMapWindow(client, opened);
    XSync(client, False);
    return opened;
}

static void fill(Window target, int x, int y, unsigned width, unsigned height, int colour)
{
    GC pen = DefaultGC(display, DefaultScreen(display));
    XSetForeground(display, pen, (unsigned long)colour);
    XFillRectangle(display, target, pen, x, y, width, height);
}

// Linked with -rdynamic, it is one of the usual present functions.
NAMED void SDL_Flip(void)
{
    state++;
}

static void draw(int frame)
{
    SDL_Flip();
    if (frame >= halfway && is("bypass"))
        return;
    if (frame == halfway && is("replace")) {
        XDestroyWindow(display, window);
        window = open_window(display, DefaultRootWindow(display), 0);
    } else if (frame == halfway && is("hide")) {
        XUnmapWindow(display, window);
        XSync(display, False);
        sleep_ms(300);
        XMapWindow(display, window);
    }
    const int parts = is("strips") ? 4 : 1;
    for (int i = 0; i < parts; i++)
        fill(window, 0, i * HEIGHT / parts, WIDTH, (unsigned)(HEIGHT / parts), frame + i);
    for (int i = 0; is("sprites") && i < 20; i++)
        fill(window, (frame + 15 * i) % (WIDTH - 8), 10 * i, 8, 8, i);
    const int points = is("swarm") && frame < halfway ? 100000 : 0;
    for (int i = 0; i < points; i++)
        fill(window, i % WIDTH, i / WIDTH % HEIGHT, 1, 1, i);
    if (is("twice") || is("pair"))
        fill(is("pair") ? second : window, 0, 0, WIDTH, HEIGHT, frame + 1);
    XSync(display, False);
}

// A test lets the game go once it has seen a frame. Hiding the window marks the first that it counts.
static void draw_until_input(void)
{
    for (int frame = halfway + 1; poll(&(struct pollfd){.fd = 0, .events = POLLIN}, 1, 20) == 0; frame++)
        draw(frame);
    getchar();
    XUnmapWindow(display, window);
    XMapWindow(display, window);
}

int main(int argc, char **argv)
{
    display = XOpenDisplay(NULL);
    if (argc != 5 || !display)
        return 2;
    way = argv[1];
    halfway = (int)strtol(argv[2], NULL, 10) / 2;
    const char *parent = getenv("PARENT_WINDOW");
    window = open_window(display, parent ? strtoul(parent, NULL, 0) : DefaultRootWindow(display), 0);
    if (is("pair"))
        second = open_window(display, DefaultRootWindow(display), WIDTH);
    if (is("host")) {
        printf("%lu\n", window);
        fflush(stdout);
    }
    if (is("host"))
        getchar();
    else if (getenv("HELD"))
        draw_until_input();
    return Game_Run(argv, draw);
}
