// draw d3d9|ddraw|opengl COUNT: a Windows program that presents so many frames, as fast as it can.
#define COBJMACROS
#include <windows.h>

#include <GL/gl.h>
#include <d3d9.h>
#include <ddraw.h>
#include <stdlib.h>
#include <string.h>

enum { WIDTH = 640, HEIGHT = 480 };

static int draw_d3d9(HWND window, int count)
{
    IDirect3D9 *direct3d = Direct3DCreate9(D3D_SDK_VERSION);
    D3DPRESENT_PARAMETERS parameters = {.Windowed = TRUE,
                                        .SwapEffect = D3DSWAPEFFECT_DISCARD,
                                        .PresentationInterval = D3DPRESENT_INTERVAL_IMMEDIATE};
    IDirect3DDevice9 *device;
    if (!direct3d ||
        FAILED(IDirect3D9_CreateDevice(direct3d, 0, D3DDEVTYPE_HAL, window,
                                       D3DCREATE_SOFTWARE_VERTEXPROCESSING, &parameters, &device)))
        return 1;
    for (int i = 0; i < count; i++) {
        IDirect3DDevice9_Clear(device, 0, NULL, D3DCLEAR_TARGET, (D3DCOLOR)i, 1, 0);
        IDirect3DDevice9_Present(device, NULL, NULL, NULL, NULL);
    }
    return 0;
}

static int draw_ddraw(HWND window, int count)
{
    IDirectDraw *draw;
    IDirectDrawSurface *front;
    DDSURFACEDESC description = {.dwSize = sizeof description,
                                 .dwFlags = DDSD_CAPS | DDSD_BACKBUFFERCOUNT,
                                 .dwBackBufferCount = 1,
                                 .ddsCaps = {DDSCAPS_PRIMARYSURFACE | DDSCAPS_FLIP | DDSCAPS_COMPLEX}};
    if (FAILED(DirectDrawCreate(NULL, &draw, NULL)) ||
        FAILED(IDirectDraw_SetCooperativeLevel(draw, window, DDSCL_EXCLUSIVE | DDSCL_FULLSCREEN)) ||
        FAILED(IDirectDraw_CreateSurface(draw, &description, &front, NULL)))
        return 1;
    for (int i = 0; i < count; i++)
        IDirectDrawSurface_Flip(front, NULL, DDFLIP_WAIT);
    return 0;
}

static int draw_opengl(HWND window, int count)
{
    HDC device = GetDC(window);
    const PIXELFORMATDESCRIPTOR format = {.nSize = sizeof format,
                                          .nVersion = 1,
                                          .dwFlags =
                                              PFD_DRAW_TO_WINDOW | PFD_SUPPORT_OPENGL | PFD_DOUBLEBUFFER};
    if (!SetPixelFormat(device, ChoosePixelFormat(device, &format), &format) ||
        !wglMakeCurrent(device, wglCreateContext(device)))
        return 1;
    for (int i = 0; i < count; i++) {
        glClear(GL_COLOR_BUFFER_BIT);
        SwapBuffers(device);
    }
    return 0;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    HWND window = CreateWindowA("static", "draw", WS_VISIBLE, 0, 0, WIDTH, HEIGHT, NULL, NULL, NULL, NULL);
    const int count = (int)strtol(argv[2], NULL, 10);
    if (strcmp(argv[1], "d3d9") == 0)
        return draw_d3d9(window, count);
    if (strcmp(argv[1], "ddraw") == 0)
        return draw_ddraw(window, count);
    return draw_opengl(window, count);
}
