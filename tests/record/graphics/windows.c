// A Windows game, for game.h. Its API is d3d9, ddraw, opengl or gdi; or `registers`, which is gdi in a
// program that sets all four debug registers from an exception handler, and needs each to trap.
#define COBJMACROS
#include <windows.h>

#include "game.h"

#include <GL/gl.h>
#include <d3d9.h>
#include <ddraw.h>

static HWND window;
static HDC canvas;
static IDirect3DDevice9 *device;
static IDirectDrawSurface *front, *back;

static void pump_messages(void)
{
    for (MSG message; PeekMessageA(&message, NULL, 0, 0, PM_REMOVE);)
        DispatchMessageA(&message);
}

static BOOL open_d3d9(void)
{
    IDirect3D9 *direct3d = Direct3DCreate9(D3D_SDK_VERSION);
    D3DPRESENT_PARAMETERS parameters = {.Windowed = TRUE,
                                        .SwapEffect = D3DSWAPEFFECT_DISCARD,
                                        .PresentationInterval = D3DPRESENT_INTERVAL_IMMEDIATE};
    return direct3d &&
           SUCCEEDED(IDirect3D9_CreateDevice(direct3d, 0, D3DDEVTYPE_HAL, window,
                                             D3DCREATE_SOFTWARE_VERTEXPROCESSING, &parameters, &device));
}

static void draw_d3d9(int frame)
{
    IDirect3DDevice9_Clear(device, 0, NULL, D3DCLEAR_TARGET, (D3DCOLOR)frame, 1, 0);
    IDirect3DDevice9_Present(device, NULL, NULL, NULL, NULL);
    pump_messages();
}

static BOOL open_ddraw(void)
{
    IDirectDraw *draw;
    DDSURFACEDESC description = {.dwSize = sizeof description,
                                 .dwFlags = DDSD_CAPS | DDSD_BACKBUFFERCOUNT,
                                 .dwBackBufferCount = 1,
                                 .ddsCaps = {DDSCAPS_PRIMARYSURFACE | DDSCAPS_FLIP | DDSCAPS_COMPLEX}};
    return SUCCEEDED(DirectDrawCreate(NULL, &draw, NULL)) &&
           SUCCEEDED(IDirectDraw_SetCooperativeLevel(draw, window, DDSCL_EXCLUSIVE | DDSCL_FULLSCREEN)) &&
           SUCCEEDED(IDirectDraw_CreateSurface(draw, &description, &front, NULL)) &&
           SUCCEEDED(IDirectDrawSurface_GetAttachedSurface(front, &(DDSCAPS){DDSCAPS_BACKBUFFER}, &back));
}

static void draw_ddraw(int frame)
{
    DDBLTFX fill = {.dwSize = sizeof fill, .dwFillColor = (DWORD)frame};
    IDirectDrawSurface_Blt(back, NULL, NULL, NULL, DDBLT_COLORFILL | DDBLT_WAIT, &fill);
    IDirectDrawSurface_Flip(front, NULL, DDFLIP_WAIT);
    pump_messages();
}

static BOOL open_opengl(void)
{
    const PIXELFORMATDESCRIPTOR format = {.nSize = sizeof format,
                                          .nVersion = 1,
                                          .dwFlags =
                                              PFD_DRAW_TO_WINDOW | PFD_SUPPORT_OPENGL | PFD_DOUBLEBUFFER};
    return SetPixelFormat(canvas, ChoosePixelFormat(canvas, &format), &format) &&
           wglMakeCurrent(canvas, wglCreateContext(canvas));
}

static void draw_opengl(int frame)
{
    glClearColor(0, 0, (float)(frame % 256) / 256, 1);
    glClear(GL_COLOR_BUFFER_BIT);
    SwapBuffers(canvas);
    pump_messages();
}

static void draw_gdi(int frame)
{
    PatBlt(canvas, 0, 0, WIDTH, HEIGHT, BLACKNESS);
    for (int i = 0; i < 20; i++)
        PatBlt(canvas, (frame + 15 * i) % WIDTH, 10 * i, 8, 8, WHITENESS);
    pump_messages();
}

static volatile LONG guarded[4], traps;

static LONG WINAPI on_exception(EXCEPTION_POINTERS *exception)
{
    CONTEXT *context = exception->ContextRecord;
    if (exception->ExceptionRecord->ExceptionCode == EXCEPTION_SINGLE_STEP) {
        traps++;
        return EXCEPTION_CONTINUE_EXECUTION;
    }
    if (exception->ExceptionRecord->ExceptionCode != EXCEPTION_PRIV_INSTRUCTION)
        return EXCEPTION_CONTINUE_SEARCH;
    context->ContextFlags |= CONTEXT_DEBUG_REGISTERS;
    context->Dr0 = (DWORD_PTR)&guarded[0];
    context->Dr1 = (DWORD_PTR)&guarded[1];
    context->Dr2 = (DWORD_PTR)&guarded[2];
    context->Dr3 = (DWORD_PTR)&guarded[3];
    context->Dr7 = 0xdddd0055; // each on a write of four bytes
#ifdef _WIN64
    context->Rip++;
#else
    context->Eip++;
#endif
    return EXCEPTION_CONTINUE_EXECUTION;
}

static int guard_and_write(void)
{
    AddVectoredExceptionHandler(1, on_exception);
    __asm__ volatile("hlt" ::: "memory");
    for (int i = 0; i < 4; i++)
        guarded[i] = 1;
    printf("%ld traps\n", traps);
    return traps != 4;
}

int main(int argc, char **argv)
{
    if (argc != 5)
        return 2;
    RegisterClassA(&(WNDCLASSA){.lpfnWndProc = DefWindowProcA, .lpszClassName = "game"});
    window =
        CreateWindowA("game", "game", WS_VISIBLE | WS_POPUP, 0, 0, WIDTH, HEIGHT, NULL, NULL, NULL, NULL);
    canvas = GetDC(window);
    if (strcmp(argv[1], "d3d9") == 0)
        return !open_d3d9() || Game_Run(argv, draw_d3d9);
    if (strcmp(argv[1], "ddraw") == 0)
        return !open_ddraw() || Game_Run(argv, draw_ddraw);
    if (strcmp(argv[1], "opengl") == 0)
        return !open_opengl() || Game_Run(argv, draw_opengl);
    return Game_Run(argv, draw_gdi) || (strcmp(argv[1], "registers") == 0 && guard_and_write());
}
