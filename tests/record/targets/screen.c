// A library whose present functions take a few nanoseconds. Three of them are layers of one frame.
#ifdef _WIN32
#define EXPORT __declspec(dllexport) __attribute__((noinline))
#else
#define EXPORT __attribute__((noinline))
#endif

static volatile int calls[7];

EXPORT void Present(void)
{
    calls[0]++;
}

EXPORT void glXSwapBuffers(void)
{
    calls[1]++;
}

EXPORT void SDL_GL_SwapWindow(void)
{
    calls[4]++;
}

EXPORT void SDL_RenderPresent(void)
{
    SDL_GL_SwapWindow();
    glXSwapBuffers();
    calls[2]++;
}

// With these there are more usual functions than breakpoints, and glXSwapBuffers is the least likely.
EXPORT void SDL_Flip(void)
{
    calls[3]++;
}

EXPORT void SDL_UpdateWindowSurface(void)
{
    calls[5]++;
}
