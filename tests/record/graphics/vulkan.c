// A game that draws with Vulkan on the first device's first queue, for game.h. Its API is `vulkan`.
#define VK_USE_PLATFORM_XLIB_KHR
#include "game.h"

#include <vulkan/vulkan.h>

enum { MOST_IMAGES = 16 };

static VkDevice device;
static VkQueue queue;
static VkSwapchainKHR swapchain;
static VkImage images[MOST_IMAGES];
static VkCommandBuffer commands;
static VkFence acquired;

static void check(VkResult result)
{
    if (result >= 0)
        return;
    fprintf(stderr, "Vulkan error %d\n", result);
    exit(1);
}

static VkSurfaceKHR open_device(Display *display, Window window)
{
    const char *const surfaces[] = {VK_KHR_SURFACE_EXTENSION_NAME, VK_KHR_XLIB_SURFACE_EXTENSION_NAME};
    const char *const swapchains[] = {VK_KHR_SWAPCHAIN_EXTENSION_NAME};
    VkInstance instance;
    VkPhysicalDevice physical;
    VkSurfaceKHR surface;
    check(vkCreateInstance(&(VkInstanceCreateInfo){.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                                   .enabledExtensionCount = 2,
                                                   .ppEnabledExtensionNames = surfaces},
                           NULL, &instance));
    check(vkEnumeratePhysicalDevices(instance, &(uint32_t){1}, &physical));
    check(vkCreateXlibSurfaceKHR(
        instance,
        &(VkXlibSurfaceCreateInfoKHR){
            .sType = VK_STRUCTURE_TYPE_XLIB_SURFACE_CREATE_INFO_KHR, .dpy = display, .window = window},
        NULL, &surface));
    const VkDeviceQueueCreateInfo queues = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                            .queueCount = 1,
                                            .pQueuePriorities = &(float){1}};
    check(vkCreateDevice(physical,
                         &(VkDeviceCreateInfo){.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                               .queueCreateInfoCount = 1,
                                               .pQueueCreateInfos = &queues,
                                               .enabledExtensionCount = 1,
                                               .ppEnabledExtensionNames = swapchains},
                         NULL, &device));
    vkGetDeviceQueue(device, 0, 0, &queue);
    return surface;
}

static void open_swapchain(VkSurfaceKHR surface)
{
    const VkSwapchainCreateInfoKHR chain = {.sType = VK_STRUCTURE_TYPE_SWAPCHAIN_CREATE_INFO_KHR,
                                            .surface = surface,
                                            .minImageCount = 3,
                                            .imageFormat = VK_FORMAT_B8G8R8A8_UNORM,
                                            .imageExtent = {WIDTH, HEIGHT},
                                            .imageArrayLayers = 1,
                                            .imageUsage = VK_IMAGE_USAGE_TRANSFER_DST_BIT,
                                            .preTransform = VK_SURFACE_TRANSFORM_IDENTITY_BIT_KHR,
                                            .compositeAlpha = VK_COMPOSITE_ALPHA_OPAQUE_BIT_KHR,
                                            .presentMode = VK_PRESENT_MODE_FIFO_KHR};
    VkCommandPool pool;
    check(vkCreateSwapchainKHR(device, &chain, NULL, &swapchain));
    check(vkGetSwapchainImagesKHR(device, swapchain, &(uint32_t){MOST_IMAGES}, images));
    check(vkCreateCommandPool(
        device,
        &(VkCommandPoolCreateInfo){.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                   .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT},
        NULL, &pool));
    check(vkAllocateCommandBuffers(
        device,
        &(VkCommandBufferAllocateInfo){.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                       .commandPool = pool,
                                       .commandBufferCount = 1},
        &commands));
    check(vkCreateFence(device, &(VkFenceCreateInfo){.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO}, NULL,
                        &acquired));
}

static const VkImageSubresourceRange whole = {
    .aspectMask = VK_IMAGE_ASPECT_COLOR_BIT, .levelCount = 1, .layerCount = 1};

static void change_layout(VkImage image, VkImageLayout from, VkImageLayout to)
{
    const VkImageMemoryBarrier barrier = {.sType = VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER,
                                          .srcAccessMask = VK_ACCESS_TRANSFER_WRITE_BIT,
                                          .dstAccessMask = VK_ACCESS_TRANSFER_WRITE_BIT,
                                          .oldLayout = from,
                                          .newLayout = to,
                                          .image = image,
                                          .subresourceRange = whole};
    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_PIPELINE_STAGE_TRANSFER_BIT, 0, 0, NULL,
                         0, NULL, 1, &barrier);
}

static void draw(int frame)
{
    uint32_t index;
    check(vkAcquireNextImageKHR(device, swapchain, UINT64_MAX, VK_NULL_HANDLE, acquired, &index));
    check(vkWaitForFences(device, 1, &acquired, VK_TRUE, UINT64_MAX));
    check(vkResetFences(device, 1, &acquired));
    check(vkBeginCommandBuffer(
        commands, &(VkCommandBufferBeginInfo){.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO}));
    change_layout(images[index], VK_IMAGE_LAYOUT_UNDEFINED, VK_IMAGE_LAYOUT_TRANSFER_DST_OPTIMAL);
    const VkClearColorValue colour = {.float32 = {0, 0, (float)(frame % 256) / 256, 1}};
    vkCmdClearColorImage(commands, images[index], VK_IMAGE_LAYOUT_TRANSFER_DST_OPTIMAL, &colour, 1, &whole);
    change_layout(images[index], VK_IMAGE_LAYOUT_TRANSFER_DST_OPTIMAL, VK_IMAGE_LAYOUT_PRESENT_SRC_KHR);
    check(vkEndCommandBuffer(commands));
    check(vkQueueSubmit(queue, 1,
                        &(VkSubmitInfo){.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                                        .commandBufferCount = 1,
                                        .pCommandBuffers = &commands},
                        VK_NULL_HANDLE));
    check(vkQueueWaitIdle(queue));
    check(vkQueuePresentKHR(queue, &(VkPresentInfoKHR){.sType = VK_STRUCTURE_TYPE_PRESENT_INFO_KHR,
                                                       .swapchainCount = 1,
                                                       .pSwapchains = &swapchain,
                                                       .pImageIndices = &index}));
}

int main(int argc, char **argv)
{
    Display *display = XOpenDisplay(NULL);
    if (argc != 5 || !display)
        return 2;
    const Window window =
        XCreateSimpleWindow(display, DefaultRootWindow(display), 0, 0, WIDTH, HEIGHT, 0, 0, 0);
    XMapWindow(display, window);
    XSync(display, False);
    open_swapchain(open_device(display, window));
    return Game_Run(argv, draw);
}
