// SPDX-License-Identifier: MIT
/* Headless Vulkan: compute shaders, an offscreen frame, and sharing with CUDA. */
#include "tests/gpu/apis/libcuda.h"
#include "tests/gpu/apis/picture.h"
#include "tests/gpu/apis/vulkan_device.h"

SHADER(step_comp, "step.comp");
SHADER(triangle_frag, "triangle.frag");
SHADER(triangle_vert, "triangle.vert");

#define ROUNDS 4
#define GROUP 256
#define FOR_CPU                                \
	(VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | \
	 VK_MEMORY_PROPERTY_HOST_COHERENT_BIT)
#define SEMAPHORE_FD VK_EXTERNAL_SEMAPHORE_HANDLE_TYPE_OPAQUE_FD_BIT
#define FORMAT VK_FORMAT_R8G8B8A8_UNORM

/* Commands that run step.comp once over @buffer. */
static VkCommandBuffer record_step(struct buffer buffer)
{
	const VkDescriptorType type = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
	const VkDescriptorSetLayoutBinding binding = {
		0, type, 1, VK_SHADER_STAGE_COMPUTE_BIT, NULL
	};
	const VkDescriptorBufferInfo whole = { buffer.handle, 0, BYTES };
	const VkDescriptorPoolSize room = { type, 1 };
	VkCommandBuffer commands = begin_commands();
	VkDescriptorSetLayout set_layout;
	VkDescriptorPool descriptors;
	VkPipelineLayout layout;
	VkPipeline pipeline;
	VkDescriptorSet set;

	VK(vkCreateDescriptorSetLayout(device,
				       INFO(DescriptorSetLayoutCreateInfo,
					    DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
					    .bindingCount = 1,
					    .pBindings = &binding),
				       NULL, &set_layout));
	VK(vkCreatePipelineLayout(
		device,
		INFO(PipelineLayoutCreateInfo, PIPELINE_LAYOUT_CREATE_INFO,
		     .setLayoutCount = 1, .pSetLayouts = &set_layout),
		NULL, &layout));
	VK(vkCreateComputePipelines(
		device, VK_NULL_HANDLE, 1,
		INFO(ComputePipelineCreateInfo, COMPUTE_PIPELINE_CREATE_INFO,
		     .stage = STAGE(COMPUTE, step_comp), .layout = layout),
		NULL, &pipeline));
	VK(vkCreateDescriptorPool(
		device,
		INFO(DescriptorPoolCreateInfo, DESCRIPTOR_POOL_CREATE_INFO,
		     .maxSets = 1, .poolSizeCount = 1, .pPoolSizes = &room),
		NULL, &descriptors));
	VK(vkAllocateDescriptorSets(
		device,
		INFO(DescriptorSetAllocateInfo, DESCRIPTOR_SET_ALLOCATE_INFO,
		     .descriptorPool = descriptors, .descriptorSetCount = 1,
		     .pSetLayouts = &set_layout),
		&set));
	vkUpdateDescriptorSets(device, 1,
			       INFO(WriteDescriptorSet, WRITE_DESCRIPTOR_SET,
				    .dstSet = set, .descriptorCount = 1,
				    .descriptorType = type,
				    .pBufferInfo = &whole),
			       0, NULL);

	vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
	vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE,
				layout, 0, 1, &set, 0, NULL);
	vkCmdDispatch(commands, WORDS / GROUP, 1, 1);
	end_commands(commands);
	return commands;
}

static void fill(uint32_t *words, uint32_t seed)
{
	for (uint32_t i = 0; i < WORDS; i++)
		words[i] = seed;
}

static void expect_steps(const uint32_t *words, uint32_t seed, uint32_t steps)
{
	uint32_t base = seed, slope = 0;

	while (steps--) {
		base *= 3;
		slope = 3 * slope + 1;
	}
	for (uint32_t i = 0; i < WORDS; i++)
		EXPECT(words[i] == base + slope * i, "word %u is %#x, not %#x",
		       i, words[i], base + slope * i);
}

/* In each type of memory that the CPU can see, the GPU's own among them. */
static void compute(void)
{
	open_device();
	for (uint32_t type = 0; type < memory_types.memoryTypeCount; type++) {
		VkCommandBuffer commands;
		struct buffer buffer;

		if (!type_has(type, FOR_CPU))
			continue;
		buffer = new_buffer(BYTES, type, false);
		commands = record_step(buffer);
		for (uint32_t round = 1; round <= ROUNDS; round++) {
			fill(buffer.words, round);
			run_commands(commands);
			expect_steps(buffer.words, round, 1);
		}
		free_buffer(buffer);
		printf("result memory type %u: flags %#x\n", type,
		       memory_types.memoryTypes[type].propertyFlags);
	}
	close_device();
}

/* Enough to go round the ring, with no wait between them. */
static void many_submits(void)
{
	const uint32_t count = 3000;
	VkCommandBuffer commands;
	struct buffer buffer;

	open_device();
	buffer = new_buffer(BYTES, find_type(~0U, FOR_CPU), false);
	commands = record_step(buffer);
	fill(buffer.words, 7);
	for (uint32_t i = 0; i < count; i++)
		submit(commands, VK_NULL_HANDLE);
	VK(vkQueueWaitIdle(queue));
	expect_steps(buffer.words, 7, count);
	close_device();
}

static VkSemaphore new_timeline(bool exported)
{
	VkSemaphore semaphore;

	VK(vkCreateSemaphore(
		device,
		INFO(SemaphoreCreateInfo, SEMAPHORE_CREATE_INFO,
		     .pNext = INFO(
			     SemaphoreTypeCreateInfo, SEMAPHORE_TYPE_CREATE_INFO,
			     .pNext = INFO(ExportSemaphoreCreateInfo,
					   EXPORT_SEMAPHORE_CREATE_INFO,
					   .handleTypes =
						   exported ? SEMAPHORE_FD : 0),
			     .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE)),
		NULL, &semaphore));
	return semaphore;
}

/* The commands wait for @start, and then signal the next value. */
static void submit_after(VkCommandBuffer commands, VkSemaphore semaphore,
			 uint64_t start)
{
	const VkPipelineStageFlags stage = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
	const uint64_t end = start + 1;

	VK(vkQueueSubmit(
		queue, 1,
		INFO(SubmitInfo, SUBMIT_INFO,
		     .pNext = INFO(TimelineSemaphoreSubmitInfo,
				   TIMELINE_SEMAPHORE_SUBMIT_INFO,
				   .waitSemaphoreValueCount = 1,
				   .pWaitSemaphoreValues = &start,
				   .signalSemaphoreValueCount = 1,
				   .pSignalSemaphoreValues = &end),
		     .waitSemaphoreCount = 1, .pWaitSemaphores = &semaphore,
		     .pWaitDstStageMask = &stage, .commandBufferCount = 1,
		     .pCommandBuffers = &commands, .signalSemaphoreCount = 1,
		     .pSignalSemaphores = &semaphore),
		VK_NULL_HANDLE));
}

/* The work is queued first, and must see what the CPU writes before it signals. */
static void timeline(void)
{
	VkCommandBuffer commands;
	VkSemaphore semaphore;
	struct buffer buffer;

	open_device();
	buffer = new_buffer(BYTES, find_type(~0U, FOR_CPU), false);
	commands = record_step(buffer);
	semaphore = new_timeline(false);
	for (uint64_t round = 1; round <= ROUNDS; round++) {
		const uint64_t start = 2 * round, end = start + 1;

		submit_after(commands, semaphore, start);
		fill(buffer.words, round);
		VK(vkSignalSemaphore(
			device, INFO(SemaphoreSignalInfo, SEMAPHORE_SIGNAL_INFO,
				     .semaphore = semaphore, .value = start)));
		VK(vkWaitSemaphores(device,
				    INFO(SemaphoreWaitInfo, SEMAPHORE_WAIT_INFO,
					 .semaphoreCount = 1,
					 .pSemaphores = &semaphore,
					 .pValues = &end),
				    PATIENCE));
		expect_steps(buffer.words, round, 1);
	}
	close_device();
}

static VkPipeline new_triangle_pipeline(void)
{
	const VkPipelineShaderStageCreateInfo stages[] = {
		STAGE(VERTEX, triangle_vert), STAGE(FRAGMENT, triangle_frag)
	};
	const VkPipelineColorBlendAttachmentState opaque = { .colorWriteMask =
								     0xf };
	const VkViewport viewport = { 0, 0, SIDE, SIDE, 0, 1 };
	const VkRect2D whole = { .extent = { SIDE, SIDE } };
	const VkFormat format = FORMAT;
	VkPipelineLayout layout;
	VkPipeline pipeline;

	VK(vkCreatePipelineLayout(device,
				  INFO(PipelineLayoutCreateInfo,
				       PIPELINE_LAYOUT_CREATE_INFO),
				  NULL, &layout));
	VK(vkCreateGraphicsPipelines(
		device, VK_NULL_HANDLE, 1,
		INFO(GraphicsPipelineCreateInfo, GRAPHICS_PIPELINE_CREATE_INFO,
		     .pNext = INFO(PipelineRenderingCreateInfo,
				   PIPELINE_RENDERING_CREATE_INFO,
				   .colorAttachmentCount = 1,
				   .pColorAttachmentFormats = &format),
		     .stageCount = ARRAY_SIZE(stages), .pStages = stages,
		     .pVertexInputState =
			     INFO(PipelineVertexInputStateCreateInfo,
				  PIPELINE_VERTEX_INPUT_STATE_CREATE_INFO),
		     .pInputAssemblyState = INFO(
			     PipelineInputAssemblyStateCreateInfo,
			     PIPELINE_INPUT_ASSEMBLY_STATE_CREATE_INFO,
			     .topology = VK_PRIMITIVE_TOPOLOGY_TRIANGLE_LIST),
		     .pViewportState =
			     INFO(PipelineViewportStateCreateInfo,
				  PIPELINE_VIEWPORT_STATE_CREATE_INFO,
				  .viewportCount = 1, .pViewports = &viewport,
				  .scissorCount = 1, .pScissors = &whole),
		     .pRasterizationState =
			     INFO(PipelineRasterizationStateCreateInfo,
				  PIPELINE_RASTERIZATION_STATE_CREATE_INFO,
				  .lineWidth = 1),
		     .pMultisampleState = INFO(
			     PipelineMultisampleStateCreateInfo,
			     PIPELINE_MULTISAMPLE_STATE_CREATE_INFO,
			     .rasterizationSamples = VK_SAMPLE_COUNT_1_BIT),
		     .pColorBlendState = INFO(
			     PipelineColorBlendStateCreateInfo,
			     PIPELINE_COLOR_BLEND_STATE_CREATE_INFO,
			     .attachmentCount = 1, .pAttachments = &opaque),
		     .layout = layout),
		NULL, &pipeline));
	return pipeline;
}

/* It is in the general layout. */
static VkImage new_image(VkImageView *view)
{
	const VkImageSubresourceRange all = { VK_IMAGE_ASPECT_COLOR_BIT, 0, 1,
					      0, 1 };
	VkCommandBuffer commands = begin_commands();
	VkMemoryRequirements needs;
	VkDeviceMemory memory;
	VkImage image;

	VK(vkCreateImage(device,
			 INFO(ImageCreateInfo, IMAGE_CREATE_INFO,
			      .imageType = VK_IMAGE_TYPE_2D, .format = FORMAT,
			      .extent = { SIDE, SIDE, 1 }, .mipLevels = 1,
			      .arrayLayers = 1,
			      .samples = VK_SAMPLE_COUNT_1_BIT,
			      .usage = VK_IMAGE_USAGE_COLOR_ATTACHMENT_BIT |
				       VK_IMAGE_USAGE_TRANSFER_SRC_BIT),
			 NULL, &image));
	vkGetImageMemoryRequirements(device, image, &needs);
	VK(vkAllocateMemory(device,
			    INFO(MemoryAllocateInfo, MEMORY_ALLOCATE_INFO,
				 .allocationSize = needs.size,
				 .memoryTypeIndex = find_type(
					 needs.memoryTypeBits,
					 VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT)),
			    NULL, &memory));
	VK(vkBindImageMemory(device, image, memory, 0));
	VK(vkCreateImageView(device,
			     INFO(ImageViewCreateInfo, IMAGE_VIEW_CREATE_INFO,
				  .image = image,
				  .viewType = VK_IMAGE_VIEW_TYPE_2D,
				  .format = FORMAT, .subresourceRange = all),
			     NULL, view));
	vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
			     VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, 0, 0, NULL, 0,
			     NULL, 1,
			     INFO(ImageMemoryBarrier, IMAGE_MEMORY_BARRIER,
				  .newLayout = VK_IMAGE_LAYOUT_GENERAL,
				  .image = image, .subresourceRange = all));
	end_commands(commands);
	run_commands(commands);
	return image;
}

static void frame(void)
{
	const VkBufferImageCopy whole = {
		.imageSubresource = { VK_IMAGE_ASPECT_COLOR_BIT, 0, 0, 1 },
		.imageExtent = { SIDE, SIDE, 1 },
	};
	struct buffer pixels;
	VkPipeline pipeline;
	VkImageView view;
	VkImage image;

	open_device();
	pixels = new_buffer(PICTURE_BYTES, find_type(~0U, FOR_CPU), false);
	pipeline = new_triangle_pipeline();
	image = new_image(&view);
	for (uint32_t number = 1; number <= ROUNDS; number++) {
		VkCommandBuffer commands = begin_commands();

		vkCmdBeginRendering(
			commands,
			INFO(RenderingInfo, RENDERING_INFO,
			     .renderArea.extent = { SIDE, SIDE },
			     .layerCount = 1, .colorAttachmentCount = 1,
			     .pColorAttachments = INFO(
				     RenderingAttachmentInfo,
				     RENDERING_ATTACHMENT_INFO,
				     .imageView = view,
				     .imageLayout = VK_IMAGE_LAYOUT_GENERAL,
				     .loadOp = VK_ATTACHMENT_LOAD_OP_CLEAR,
				     .clearValue.color.float32 = { 0, 0, 1,
								   1 })));
		vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_GRAPHICS,
				  pipeline);
		vkCmdDraw(commands, 3, 1, 0, number);
		vkCmdEndRendering(commands);
		barrier(commands);
		vkCmdCopyImageToBuffer(commands, image, VK_IMAGE_LAYOUT_GENERAL,
				       pixels.handle, 1, &whole);
		end_commands(commands);
		run_commands(commands);
		expect_picture(pixels.words, number);
	}
	close_device();
}

static CUdeviceptr import_to_cuda(CudaFunctions *cuda, struct buffer buffer)
{
	const PFN_vkGetMemoryFdKHR export =
		(PFN_vkGetMemoryFdKHR)vkGetDeviceProcAddr(device,
							  "vkGetMemoryFdKHR");
	CUDA_EXTERNAL_MEMORY_HANDLE_DESC file = {
		.type = CU_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD, .size = BYTES
	};
	const CUDA_EXTERNAL_MEMORY_BUFFER_DESC whole = { .size = BYTES };
	CUexternalMemory memory;
	CUdeviceptr address;

	VK(export(device,
		  INFO(MemoryGetFdInfoKHR, MEMORY_GET_FD_INFO_KHR,
		       .memory = buffer.memory,
		       .handleType =
			       VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT),
		  &file.handle.fd));
	CUDA(cuda->cuImportExternalMemory(&memory, &file));
	CUDA(cuda->cuExternalMemoryGetMappedBuffer(&address, memory, &whole));
	return address;
}

static CUexternalSemaphore import_timeline(CudaFunctions *cuda,
					   VkSemaphore semaphore)
{
	const PFN_vkGetSemaphoreFdKHR export =
		(PFN_vkGetSemaphoreFdKHR)vkGetDeviceProcAddr(
			device, "vkGetSemaphoreFdKHR");
	CUDA_EXTERNAL_SEMAPHORE_HANDLE_DESC file = {
		.type = CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_TIMELINE_SEMAPHORE_FD
	};
	CUexternalSemaphore imported;

	VK(export(device,
		  INFO(SemaphoreGetFdInfoKHR, SEMAPHORE_GET_FD_INFO_KHR,
		       .semaphore = semaphore, .handleType = SEMAPHORE_FD),
		  &file.handle.fd));
	CUDA(cuda->cuImportExternalSemaphore(&imported, &file));
	return imported;
}

/*
 * CUDA writes a buffer of Vulkan's, a shader changes it, and CUDA reads it. Only
 * a semaphore that both have keeps them in that order.
 */
static void share_with_cuda(VkMemoryPropertyFlags flags)
{
	CudaFunctions *cuda = start_cuda();
	static uint32_t words[WORDS];
	CUexternalSemaphore imported;
	VkCommandBuffer commands;
	VkSemaphore semaphore;
	struct buffer buffer;
	CUdeviceptr address;

	open_device();
	buffer = new_buffer(BYTES, find_type(~0U, flags), true);
	commands = record_step(buffer);
	address = import_to_cuda(cuda, buffer);
	semaphore = new_timeline(true);
	imported = import_timeline(cuda, semaphore);
	for (uint64_t round = 1; round <= ROUNDS; round++) {
		CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS at = {
			.params.fence.value = 2 * round
		};

		submit_after(commands, semaphore, 2 * round);
		fill(words, round);
		CUDA(cuda->cuMemcpyHtoD(address, words, BYTES));
		CUDA(cuda->cuSignalExternalSemaphoresAsync(&imported, &at, 1,
							   NULL));
		at.params.fence.value++;
		CUDA(cuda->cuWaitExternalSemaphoresAsync(&imported, &at, 1,
							 NULL));
		CUDA(cuda->cuMemcpyDtoH(words, address, BYTES));
		expect_steps(words, round, 1);
		if (buffer.words)
			expect_steps(buffer.words, round, 1);
	}
	close_device();
}

static void with_cuda(void)
{
	share_with_cuda(VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
}

static void mapped_with_cuda(void)
{
	share_with_cuda(FOR_CPU | VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
}

MAIN(CASE(compute), CASE(many_submits), CASE(timeline), CASE(frame),
     CASE(with_cuda), CASE(mapped_with_cuda))
