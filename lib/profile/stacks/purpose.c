// The table of well-known code. To teach profstream a library, add its names to a row.
#include "profstream/profile/stacks/purpose.h"

#include "profstream/base/alloc.h"
#include "profstream/stream/label.h"

// A name that ends in `*` is a prefix, and the longest match wins. `?` stands for a space. A function's name
// comes before its module's. Modules are in lower case, and functions lack leading underscores and `@12`.
static const struct row {
    const char *key, *working, *waiting; // the last only if it differs
    const char *functions, *modules, *threads;
} rows[PS_PURPOSES] = {
    [PS_PURPOSE_SLEEP] =
        {"sleep", "sleeping",
         .functions = "Sleep SleepEx NtDelayExecution sleep usleep nanosleep* clock_nanosleep* SDL_Delay*"},
    [PS_PURPOSE_YIELD] = {"yield", "yielding the processor",
                          .functions =
                              "sched_yield pthread_yield thrd_yield SwitchToThread NtYieldExecution"},
    [PS_PURPOSE_EVENTS] =
        {"events", "handling window events", "waiting for window events",
         .functions = "GetMessageA GetMessageW PeekMessageA PeekMessageW WaitMessage NtUserGetMessage "
                      "NtUserPeekMessage XNextEvent XPending SDL_PollEvent SDL_PumpEvents SDL_WaitEvent*"},
    [PS_PURPOSE_ALLOCATE] =
        {"allocate", "allocating or freeing memory",
         .functions =
             "malloc calloc realloc free cfree libc_malloc libc_calloc libc_realloc libc_free "
             "int_malloc int_free posix_memalign aligned_alloc mmap mmap64 munmap mremap brk operator?new* "
             "operator?delete* HeapAlloc HeapFree HeapReAlloc RtlAllocateHeap RtlFreeHeap "
             "RtlReAllocateHeap VirtualAlloc* VirtualFree* NtAllocateVirtualMemory NtFreeVirtualMemory",
         .modules = "libjemalloc* libtcmalloc* libmimalloc*"},
    [PS_PURPOSE_READ] =
        {"read", "reading a file or pipe",
         .functions = "read libc_read readv pread pread64 fread fgets IO_fread IO_fgets IO_file_underflow "
                      "ReadFile NtReadFile SDL_RWread PHYSFS_read*"},
    [PS_PURPOSE_WRITE] =
        {"write", "writing a file or pipe",
         .functions =
             "write libc_write writev pwrite pwrite64 fwrite fflush IO_fwrite IO_fflush IO_file_write "
             "fsync fdatasync msync WriteFile NtWriteFile FlushFileBuffers NtFlushBuffersFile"},
    [PS_PURPOSE_OPEN] =
        {"open", "opening or finding files",
         .functions =
             "open open64 openat openat64 fopen fopen64 stat stat64 fstatat* access opendir readdir "
             "readdir64 CreateFileA CreateFileW NtCreateFile NtOpenFile FindFirstFile* FindNextFile* "
             "GetFileAttributes* GetPrivateProfile* PHYSFS_open* PHYSFS_enumerate*"},
    [PS_PURPOSE_NETWORK] = {"socket", "using a socket", "waiting on a socket",
                            .functions =
                                "recv recvfrom recvmsg send sendto sendmsg connect getaddrinfo gethostbyname",
                            .modules = "ws2_32.* wininet.dll winhttp.dll libcurl*"},
    [PS_PURPOSE_REGISTRY] =
        {"registry", "using the registry",
         .functions = "RegOpenKey* RegQueryValue* RegSetValue* RegEnumKey* RegEnumValue* RegGetValue*"},
    [PS_PURPOSE_DISPLAY] = {"display", "talking to the display server", "waiting for the display server",
                            .modules = "libx11.* libxext.* libxcb.* libwayland-client.* winex11.*"},
    [PS_PURPOSE_SOUND] =
        {"sound", "making sound", "waiting for the sound system",
         .modules = "libasound.* libpulse* libopenal.* libsdl2_mixer* dsound.dll xaudio2_* openal32.dll",
         .threads = "SDLAudio* alsoft-mixer wine_dsound_mix*"},
    [PS_PURPOSE_DECODE] =
        {"decode", "unpacking images, sound or data",
         .functions = "inflate uncompress ZSTD_decompress* LZ4_decompress* lzma_code stbi_load* ov_read",
         .modules = "libpng* libjpeg* libwebp* libsdl2_image* libvorbis.* libvorbisfile* windowscodecs.dll"},
    [PS_PURPOSE_FONTS] = {"fonts", "loading or drawing fonts",
                          .modules = "libfreetype* libfontconfig* libharfbuzz* libsdl2_ttf* dwrite.dll"},
    [PS_PURPOSE_GRAPHICS] =
        {"graphics", "running the graphics driver", "waiting for the renderer or the GPU",
         .functions = "SwapBuffers glXSwapBuffers eglSwapBuffers vkQueuePresentKHR SDL_GL_SwapWindow "
                      "SDL_RenderPresent",
         .modules =
             "libgl.* libglx* libegl* libgles* libgallium* libvulkan* libdrm* libnvidia-* swrast_dri.so "
             "kms_swrast_dri.so radeonsi_dri.so r600_dri.so iris_dri.so crocus_dri.so i965_dri.so "
             "nouveau_dri.so zink_dri.so opengl32.* vulkan-1.dll winevulkan.* wined3d.dll ddraw.dll "
             "d3d8.dll d3d9.dll d3d10* d3d11.dll d3d12* dxgi.dll libdxvk* libvkd3d* nvoglv* nvd3dum* "
             "nvwgf2um*",
         .threads = "wined3d_cs dxvk-cs dxvk-submit dxvk-queue vkd3d_queue vkd3d_fence"},
    [PS_PURPOSE_SOFTWARE_RENDERER] = {"software-renderer", "rendering in software",
                                      "waiting for the software renderer", .threads = "llvmpipe-*"},
    [PS_PURPOSE_SHADERS] =
        {"shaders", "compiling shaders", "waiting for shaders to compile",
         .functions = "glCompileShader* glLinkProgram* vkCreateGraphicsPipelines vkCreateComputePipelines "
                      "D3DCompile* D3DXCompileShader* D3DXCreateEffect* vkd3d_shader_compile "
                      "shader_glsl_compile shader_glsl_generate_* dxvk::DxvkGraphicsPipeline::create* "
                      "aco_compile_shader",
         .modules = "libllvm* d3dcompiler_* dxcompiler.dll libnvidia-glvkspirv* libnvidia-gpucomp* "
                    "libvkd3d-shader* libshaderc* libglslang*",
         .threads = "dxvk-shader*"},
    [PS_PURPOSE_COLLECT] =
        {"garbage", "collecting garbage", "waiting for the garbage collector",
         .functions =
             "GC_gcollect GC_collect* GC_try_to_collect* GC_stopped_mark GC_mark_* GC_stop_world "
             "mono_gc_collect sgen_perform_collection sgen_stop_world il2cpp_gc_collect lua_gc luaC_step "
             "luaC_fullgc lj_gc_step* lj_gc_fullgc gc_collect_main sq_collectgarbage",
         .threads = "SGen?worker GC?Thread* GC-marker-*"},
    [PS_PURPOSE_LIBRARY] = {"library", "loading libraries",
                            .functions =
                                "dlopen dl_start dl_main dl_init LoadLibrary* LdrLoadDll MODULE_InitDLL"},
};

enum field { FUNCTION, MODULE, THREAD };
enum { MOST_NAME_BYTES = 40 };

// A key is the field and then the name, with `?` for a space.
static size_t make_key(char key[MOST_NAME_BYTES + 2], enum field field, struct ps_text name)
{
    const size_t length = PS_MIN(name.length, MOST_NAME_BYTES);
    key[0] = (char)field;
    for (size_t i = 0; i < length; i++)
        key[1 + i] = (char)(name.bytes[i] == ' ' ? '?'
                            : field == MODULE    ? ps_ascii_lower(name.bytes[i])
                                                 : name.bytes[i]);
    return 1 + length;
}

struct ps_map *ps_purposes_create(void)
{
    struct ps_map *purposes = ps_map_create(sizeof(enum ps_purpose));
    for (enum ps_purpose purpose = 0; purpose < PS_PURPOSES; purpose++) {
        const char *const lists[] = {rows[purpose].functions, rows[purpose].modules, rows[purpose].threads};
        for (enum field field = FUNCTION; field <= THREAD; field++)
            for (struct ps_text rest = ps_text_of(lists[field]); rest.length > 0;) {
                char key[MOST_NAME_BYTES + 2];
                const size_t length = make_key(key, field, ps_text_word(&rest));
                *(enum ps_purpose *)ps_map_at(purposes, (struct ps_text){key, length}) = purpose;
            }
    }
    return purposes;
}

static enum ps_purpose look_up(const struct ps_map *purposes, enum field field, struct ps_text name)
{
    char key[MOST_NAME_BYTES + 2];
    size_t length = make_key(key, field, name);
    const enum ps_purpose *found = ps_map_get(purposes, (struct ps_text){key, length});
    for (; !found && length > 1; length--) {
        key[length] = '*';
        found = ps_map_get(purposes, (struct ps_text){key, length + 1});
    }
    return found ? *found : PS_PURPOSE_NONE;
}

enum ps_purpose ps_purpose_of_label(const struct ps_map *purposes, struct ps_text label)
{
    const struct ps_label parts = ps_label_parse(label);
    struct ps_text rest = parts.name, name = {0};
    ps_text_split(&rest, '@', &name);
    while (ps_text_skip(&name, "_"))
        continue;
    const enum ps_purpose purpose =
        ps_label_is_unnamed(&parts) ? PS_PURPOSE_NONE : look_up(purposes, FUNCTION, name);
    return purpose ? purpose : look_up(purposes, MODULE, parts.module);
}

enum ps_purpose ps_purpose_of_thread(const struct ps_map *purposes, struct ps_text name)
{
    return look_up(purposes, THREAD, name);
}

const char *ps_purpose_key(enum ps_purpose purpose)
{
    return rows[purpose].key;
}

const char *ps_purpose_words(enum ps_purpose purpose, bool is_waiting)
{
    return is_waiting && rows[purpose].waiting ? rows[purpose].waiting : rows[purpose].working;
}
