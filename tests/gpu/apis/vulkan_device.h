/* SPDX-License-Identifier: MIT */
/* A Vulkan device with one queue, and its buffers and commands. */
#ifndef TNR_GPU_VULKAN_DEVICE_H
#define TNR_GPU_VULKAN_DEVICE_H

#include "tests/gpu/case.h"

#include <vulkan/vulkan.h>

#define NVIDIA 0x10de

#define VK(call)                                              \
	do {                                                  \
		VkResult result;                              \
                                                              \
		last_step = HERE ": " #call;                  \
		result = (call);                              \
		EXPECT(!result, "%s gave %d", #call, result); \
	} while (0)

/* The address of a struct Vk@type, whose sType is VK_STRUCTURE_TYPE_@tag. */
#define INFO(type, tag, ...) \
	(&(Vk##type){ .sType = VK_STRUCTURE_TYPE_##tag, __VA_ARGS__ })

/* Embeds the SPIR-V that the build has made of @file. */
#define SHADER(name, file)                                                \
	extern const uint32_t name[], name##_end[];                       \
	asm(".pushsection .rodata; .balign 4; " #name ": .incbin \"" file \
	    ".spv\"; " #name "_end: .popsection")

static VkInstance instance;
static VkPhysicalDeviceMemoryProperties memory_types;
static VkDevice device;
static VkQueue queue;
static VkCommandPool pool;
static VkFence done;

struct buffer {
	VkBuffer handle;
	VkDeviceMemory memory;
	/* NULL unless the CPU can see it. */
	uint32_t *words;
};

static inline VkPhysicalDevice find_gpu(void)
{
	VkPhysicalDevice all[64];
	uint32_t count = ARRAY_SIZE(all);

	VK(vkEnumeratePhysicalDevices(instance, &count, all));
	for (uint32_t i = 0; i < count; i++) {
		VkPhysicalDeviceProperties properties;

		vkGetPhysicalDeviceProperties(all[i], &properties);
		if (properties.vendorID != NVIDIA)
			continue;
		printf("result device: %s\n", properties.deviceName);
		return all[i];
	}
	fail_at(HERE, "none of %u devices is NVIDIA's", count);
}

static inline void open_device(void)
{
	const char *const extensions[] = {
		VK_KHR_EXTERNAL_MEMORY_FD_EXTENSION_NAME,
		VK_KHR_EXTERNAL_SEMAPHORE_FD_EXTENSION_NAME
	};
	const float priority = 1;
	VkPhysicalDevice gpu;

	VK(vkCreateInstance(INFO(InstanceCreateInfo, INSTANCE_CREATE_INFO,
				 .pApplicationInfo = INFO(
					 ApplicationInfo, APPLICATION_INFO,
					 .apiVersion = VK_API_VERSION_1_3)),
			    NULL, &instance));
	gpu = find_gpu();
	vkGetPhysicalDeviceMemoryProperties(gpu, &memory_types);
	VK(vkCreateDevice(
		gpu,
		INFO(DeviceCreateInfo, DEVICE_CREATE_INFO,
		     .pNext = INFO(
			     PhysicalDeviceVulkan12Features,
			     PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
			     .pNext = INFO(PhysicalDeviceVulkan13Features,
					   PHYSICAL_DEVICE_VULKAN_1_3_FEATURES,
					   .dynamicRendering = VK_TRUE),
			     .timelineSemaphore = VK_TRUE),
		     .queueCreateInfoCount = 1,
		     .pQueueCreateInfos = INFO(
			     DeviceQueueCreateInfo, DEVICE_QUEUE_CREATE_INFO,
			     .queueCount = 1, .pQueuePriorities = &priority),
		     .enabledExtensionCount = ARRAY_SIZE(extensions),
		     .ppEnabledExtensionNames = extensions),
		NULL, &device));
	vkGetDeviceQueue(device, 0, 0, &queue);
	VK(vkCreateCommandPool(
		device, INFO(CommandPoolCreateInfo, COMMAND_POOL_CREATE_INFO),
		NULL, &pool));
	VK(vkCreateFence(device, INFO(FenceCreateInfo, FENCE_CREATE_INFO), NULL,
			 &done));
}

static inline void close_device(void)
{
	VK(vkDeviceWaitIdle(device));
	vkDestroyFence(device, done, NULL);
	vkDestroyCommandPool(device, pool, NULL);
	vkDestroyDevice(device, NULL);
	vkDestroyInstance(instance, NULL);
}

static inline bool type_has(uint32_t type, VkMemoryPropertyFlags flags)
{
	return (memory_types.memoryTypes[type].propertyFlags & flags) == flags;
}

static inline uint32_t find_type(uint32_t allowed, VkMemoryPropertyFlags flags)
{
	for (uint32_t type = 0; type < memory_types.memoryTypeCount; type++)
		if (allowed >> type & 1 && type_has(type, flags))
			return type;
	fail_at(HERE, "no type of memory has the flags %#x", flags);
}

static inline struct buffer new_buffer(size_t size, uint32_t type,
				       bool exported)
{
	const VkExternalMemoryHandleTypeFlags as =
		exported ? VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT : 0;
	struct buffer buffer = { 0 };

	VK(vkCreateBuffer(device,
			  INFO(BufferCreateInfo, BUFFER_CREATE_INFO,
			       .pNext = INFO(ExternalMemoryBufferCreateInfo,
					     EXTERNAL_MEMORY_BUFFER_CREATE_INFO,
					     .handleTypes = as),
			       .size = size,
			       .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
					VK_BUFFER_USAGE_TRANSFER_DST_BIT),
			  NULL, &buffer.handle));
	VK(vkAllocateMemory(device,
			    INFO(MemoryAllocateInfo, MEMORY_ALLOCATE_INFO,
				 .pNext = INFO(ExportMemoryAllocateInfo,
					       EXPORT_MEMORY_ALLOCATE_INFO,
					       .handleTypes = as),
				 .allocationSize = size,
				 .memoryTypeIndex = type),
			    NULL, &buffer.memory));
	VK(vkBindBufferMemory(device, buffer.handle, buffer.memory, 0));
	if (type_has(type, VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT))
		VK(vkMapMemory(device, buffer.memory, 0, size, 0,
			       (void **)&buffer.words));
	return buffer;
}

static inline void free_buffer(struct buffer buffer)
{
	vkDestroyBuffer(device, buffer.handle, NULL);
	vkFreeMemory(device, buffer.memory, NULL);
}

static inline VkShaderModule new_shader(const uint32_t *code,
					const uint32_t *end)
{
	VkShaderModule shader;

	VK(vkCreateShaderModule(
		device,
		INFO(ShaderModuleCreateInfo, SHADER_MODULE_CREATE_INFO,
		     .codeSize = (uintptr_t)end - (uintptr_t)code,
		     .pCode = code),
		NULL, &shader));
	return shader;
}

#define STAGE(which, code)                            \
	*INFO(PipelineShaderStageCreateInfo,          \
	      PIPELINE_SHADER_STAGE_CREATE_INFO,      \
	      .stage = VK_SHADER_STAGE_##which##_BIT, \
	      .module = new_shader(code, code##_end), .pName = "main")

static inline VkCommandBuffer begin_commands(void)
{
	VkCommandBuffer commands;

	VK(vkAllocateCommandBuffers(
		device,
		INFO(CommandBufferAllocateInfo, COMMAND_BUFFER_ALLOCATE_INFO,
		     .commandPool = pool, .commandBufferCount = 1),
		&commands));
	VK(vkBeginCommandBuffer(
		commands,
		INFO(CommandBufferBeginInfo, COMMAND_BUFFER_BEGIN_INFO,
		     .flags = VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT)));
	return commands;
}

/* All that follows sees what the commands so far have written. */
static inline void barrier(VkCommandBuffer commands)
{
	vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
			     VK_PIPELINE_STAGE_ALL_COMMANDS_BIT |
				     VK_PIPELINE_STAGE_HOST_BIT,
			     0, 1,
			     INFO(MemoryBarrier, MEMORY_BARRIER,
				  .srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
				  .dstAccessMask = VK_ACCESS_MEMORY_READ_BIT |
						   VK_ACCESS_MEMORY_WRITE_BIT),
			     0, NULL, 0, NULL);
}

static inline void end_commands(VkCommandBuffer commands)
{
	barrier(commands);
	VK(vkEndCommandBuffer(commands));
}

static inline void submit(VkCommandBuffer commands, VkFence fence)
{
	VK(vkQueueSubmit(queue, 1,
			 INFO(SubmitInfo, SUBMIT_INFO, .commandBufferCount = 1,
			      .pCommandBuffers = &commands),
			 fence));
}

static inline void run_commands(VkCommandBuffer commands)
{
	submit(commands, done);
	VK(vkWaitForFences(device, 1, &done, VK_TRUE, PATIENCE));
	VK(vkResetFences(device, 1, &done));
}

#endif
