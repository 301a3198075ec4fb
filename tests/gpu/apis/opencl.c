// SPDX-License-Identifier: MIT
/* OpenCL, through its loader. */
#include "tests/gpu/case.h"

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>

#define ROUNDS 4

/* For a call that returns its error, or that leaves it in @error. */
#define CL(statement)                                            \
	do {                                                     \
		cl_int error;                                    \
                                                                 \
		last_step = HERE ": " #statement;                \
		statement;                                       \
		EXPECT(!error, "%s gave %d", #statement, error); \
	} while (0)

static const char *source = "kernel void next(global uint *words)\n"
			    "{\n"
			    "	uint i = get_global_id(0);\n"
			    "	words[i] = 3 * words[i] + i;\n"
			    "}\n";

static cl_device_id find_gpu(void)
{
	cl_platform_id platforms[16];
	cl_device_id device;
	cl_uint count;

	CL(error = clGetPlatformIDs(ARRAY_SIZE(platforms), platforms, &count));
	for (cl_uint i = 0; i < count && i < ARRAY_SIZE(platforms); i++) {
		char name[256];

		if (clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_GPU, 1, &device,
				   NULL))
			continue;
		CL(error = clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof(name),
					   name, NULL));
		printf("result device: %s\n", name);
		return device;
	}
	fail_at(HERE, "none of %u platforms has a GPU", count);
}

static void kernel(void)
{
	static uint32_t words[WORDS];
	cl_device_id device = find_gpu();
	const size_t threads = WORDS;
	cl_command_queue queue;
	cl_context context;
	cl_program program;
	cl_kernel next;
	cl_mem buffer;

	CL(context = clCreateContext(NULL, 1, &device, NULL, NULL, &error));
	CL(queue = clCreateCommandQueueWithProperties(context, device, NULL,
						      &error));
	CL(program = clCreateProgramWithSource(context, 1, &source, NULL,
					       &error));
	CL(error = clBuildProgram(program, 1, &device, NULL, NULL, NULL));
	CL(next = clCreateKernel(program, "next", &error));
	CL(buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, BYTES, NULL,
				   &error));
	CL(error = clSetKernelArg(next, 0, sizeof(cl_mem), &buffer));
	for (uint32_t round = 1; round <= ROUNDS; round++) {
		for (uint32_t i = 0; i < WORDS; i++)
			words[i] = round;
		CL(error = clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0,
						BYTES, words, 0, NULL, NULL));
		CL(error = clEnqueueNDRangeKernel(queue, next, 1, NULL,
						  &threads, NULL, 0, NULL,
						  NULL));
		CL(error = clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, BYTES,
					       words, 0, NULL, NULL));
		for (uint32_t i = 0; i < WORDS; i++)
			EXPECT(words[i] == 3 * round + i,
			       "word %u is %#x in round %u", i, words[i],
			       round);
	}
}

MAIN(CASE(kernel))
