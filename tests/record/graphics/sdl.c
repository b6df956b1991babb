// A game that draws with SDL 2, for game.h. Its API is `renderer` or `surface`.
#include "game.h"

#include <SDL2/SDL.h>

static SDL_Window *window;
static SDL_Renderer *renderer;

static void draw(int frame)
{
    if (renderer) {
        SDL_SetRenderDrawColor(renderer, 0, 0, (Uint8)frame, SDL_ALPHA_OPAQUE);
        SDL_RenderClear(renderer);
        SDL_RenderPresent(renderer);
    } else {
        SDL_FillRect(SDL_GetWindowSurface(window), NULL, (Uint32)frame);
        SDL_UpdateWindowSurface(window);
    }
    SDL_PumpEvents();
}

int main(int argc, char **argv)
{
    if (argc != 5 || SDL_Init(SDL_INIT_VIDEO) != 0)
        return 2;
    window = SDL_CreateWindow("game", 0, 0, WIDTH, HEIGHT, 0);
    if (strcmp(argv[1], "renderer") == 0)
        renderer = SDL_CreateRenderer(window, -1, 0);
    return !window || Game_Run(argv, draw);
}
