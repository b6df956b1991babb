// presenter LIBRARY: obeys lines of input, and answers each with `done`.
//   load [FILE]                loads LIBRARY, or FILE
//   unload
//   call FUNCTION COUNT US     calls it so many times, with so long a pause before each
//   thread FUNCTION COUNT US   the same on a new thread, which on Windows has the name of Direct3D's
//   registers                  on Windows, sets a debug register, and says whether that worked
#include <stdio.h>
#include <string.h>
#ifdef _WIN32
#include <windows.h>
#define load(path) LoadLibraryA(path)
#define unload(library) FreeLibrary(library)
#define find(library, name) GetProcAddress(library, name)
#define pause_us(us) Sleep((us) / 1000)
#else
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>
#define load(path) dlopen(path, RTLD_NOW)
#define unload(library) dlclose(library)
#define find(library, name) dlsym(library, name)
#define pause_us(us) usleep(us)
#endif

static void *library;
static char name[64];
static unsigned count, us;

static void present(void)
{
    void (*function)(void) = (void (*)(void))find(library, name);
    for (unsigned i = 0; i < count; i++) {
        if (us)
            pause_us(us);
        function();
    }
}

#ifdef _WIN32
static DWORD WINAPI run(void *unused)
{
    HRESULT(WINAPI * describe)
    (HANDLE, PCWSTR) = (void *)find(GetModuleHandleA("kernelbase"), "SetThreadDescription");
    describe(GetCurrentThread(), L"wined3d_cs");
    present();
    return unused != NULL;
}

static void present_on_thread(void)
{
    WaitForSingleObject(CreateThread(NULL, 0, run, NULL, 0, NULL), INFINITE);
}
#else
static void *run(void *unused)
{
    present();
    return unused;
}

static void present_on_thread(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, run, NULL);
    pthread_join(thread, NULL);
}
#endif

static void set_registers(void)
{
#ifdef _WIN32
    CONTEXT context = {.ContextFlags = CONTEXT_DEBUG_REGISTERS, .Dr0 = (DWORD_PTR)run, .Dr7 = 1};
    puts(SetThreadContext(GetCurrentThread(), &context) ? "registers set" : "registers refused");
#endif
}

int main(int argc, char **argv)
{
    for (char line[128], order[16]; argc == 2 && fgets(line, sizeof line, stdin);) {
        name[0] = '\0';
        // NOLINTNEXTLINE(cert-err34-c): the test writes the numbers
        sscanf(line, "%15s %63s %u %u", order, name, &count, &us);
        if (strcmp(order, "load") == 0)
            library = load(name[0] ? name : argv[1]);
        else if (strcmp(order, "unload") == 0)
            unload(library);
        else if (strcmp(order, "call") == 0)
            present();
        else if (strcmp(order, "thread") == 0)
            present_on_thread();
        else
            set_registers();
        puts("done");
        fflush(stdout);
    }
    return 0;
}
