// SPDX-License-Identifier: MIT
/* OpenGL ES with no display, on EGL's device platform. */
#include "tests/gpu/apis/libcuda.h"
#include "tests/gpu/apis/picture.h"

#define EGL_NO_X11
#include <EGL/egl.h>
#include <EGL/eglext.h>
#include <GLES3/gl3.h>

#define FRAMES 4

#define EGL(call) EXPECT(call, "%s failed with %#x", #call, eglGetError())

static const char vertex_shader[] =
	"#version 300 es\n"
	"layout(location = 0) in vec2 corner;\n"
	"void main() { gl_Position = vec4(corner, 0, 1); }\n";
static const char fragment_shader[] =
	"#version 300 es\n"
	"precision highp float;\n"
	"uniform float frame;\n"
	"out vec4 color;\n"
	"void main() { color = vec4(floor(gl_FragCoord.xy), frame, 255) / 255.0; }\n";

static EGLDisplay open_display(void)
{
	const PFNEGLQUERYDEVICESEXTPROC query_devices =
		(PFNEGLQUERYDEVICESEXTPROC)eglGetProcAddress(
			"eglQueryDevicesEXT");
	EGLDeviceEXT devices[64];
	EGLint count = 0;

	EGL(query_devices &&
	    query_devices(ARRAY_SIZE(devices), devices, &count));
	for (EGLint i = 0; i < count; i++) {
		EGLDisplay display = eglGetPlatformDisplay(
			EGL_PLATFORM_DEVICE_EXT, devices[i], NULL);

		if (eglInitialize(display, NULL, NULL) &&
		    !strcmp(eglQueryString(display, EGL_VENDOR), "NVIDIA"))
			return display;
	}
	fail_at(HERE, "none of %d devices is a working one of NVIDIA's", count);
}

static void make_current(EGLDisplay display)
{
	/* clang-format off */
	const EGLint wanted[] = {
		EGL_SURFACE_TYPE, EGL_PBUFFER_BIT, EGL_RENDERABLE_TYPE, EGL_OPENGL_ES3_BIT,
		EGL_RED_SIZE, 8, EGL_GREEN_SIZE, 8, EGL_BLUE_SIZE, 8, EGL_ALPHA_SIZE, 8,
		EGL_NONE
	};
	/* clang-format on */
	const EGLint size[] = { EGL_WIDTH, SIDE, EGL_HEIGHT, SIDE, EGL_NONE };
	const EGLint version[] = { EGL_CONTEXT_MAJOR_VERSION, 3, EGL_NONE };
	EGLSurface surface;
	EGLContext context;
	EGLConfig config;
	EGLint count;

	EGL(eglChooseConfig(display, wanted, &config, 1, &count) && count);
	EGL(surface = eglCreatePbufferSurface(display, config, size));
	EGL(context = eglCreateContext(display, config, NULL, version));
	EGL(eglMakeCurrent(display, surface, surface, context));
	printf("result device: %s\n", glGetString(GL_RENDERER));
}

static void add_shader(GLuint program, GLenum kind, const char *source)
{
	GLuint shader = glCreateShader(kind);

	glShaderSource(shader, 1, &source, NULL);
	glCompileShader(shader);
	glAttachShader(program, shader);
}

/* Returns the place of the uniform. */
static GLint prepare_triangle(void)
{
	const GLfloat corners[] = { -1, -1, 1, -1, -1, 1 };
	GLuint program = glCreateProgram(), buffer;

	add_shader(program, GL_VERTEX_SHADER, vertex_shader);
	add_shader(program, GL_FRAGMENT_SHADER, fragment_shader);
	glLinkProgram(program);
	glUseProgram(program);
	glGenBuffers(1, &buffer);
	glBindBuffer(GL_ARRAY_BUFFER, buffer);
	glBufferData(GL_ARRAY_BUFFER, sizeof(corners), corners, GL_STATIC_DRAW);
	glVertexAttribPointer(0, 2, GL_FLOAT, GL_FALSE, 0, NULL);
	glEnableVertexAttribArray(0);
	glDisable(GL_DITHER);
	glClearColor(0, 0, 1, 1);
	return glGetUniformLocation(program, "frame");
}

static void draw(GLint uniform, uint32_t number)
{
	glClear(GL_COLOR_BUFFER_BIT);
	glUniform1f(uniform, (GLfloat)number);
	glDrawArrays(GL_TRIANGLES, 0, 3);
	glFlush();
}

/* Before each frame that is read, @unseen others are drawn and flushed. */
static void draw_frames(unsigned int unseen)
{
	static uint32_t pixels[SIDE * SIDE];
	EGLDisplay display = open_display();
	GLint uniform;

	make_current(display);
	uniform = prepare_triangle();
	for (uint32_t number = 1; number <= FRAMES; number++) {
		for (unsigned int left = unseen + 1; left--;)
			draw(uniform, left ? 0 : number);
		glReadPixels(0, 0, SIDE, SIDE, GL_RGBA, GL_UNSIGNED_BYTE,
			     pixels);
		EXPECT(!glGetError(), "frame %u has an error", number);
		expect_picture(pixels, number);
	}
	EGL(eglMakeCurrent(display, NULL, NULL, NULL));
	EGL(eglTerminate(display));
}

static void frame(void)
{
	draw_frames(0);
}

static void many_frames(void)
{
	draw_frames(1000);
}

/* Draws into a texture, which CUDA then reads. */
static void with_cuda(void)
{
	static uint32_t pixels[SIDE * SIDE];
	CUDA_MEMCPY2D copy = { .srcMemoryType = CU_MEMORYTYPE_ARRAY,
			       .dstMemoryType = CU_MEMORYTYPE_HOST,
			       .dstHost = pixels,
			       .dstPitch = SIDE * sizeof(*pixels),
			       .WidthInBytes = SIDE * sizeof(*pixels),
			       .Height = SIDE };
	CudaFunctions *cuda = start_cuda();
	CUgraphicsResource resource;
	GLuint texture, target;
	GLint uniform;

	make_current(open_display());
	uniform = prepare_triangle();
	glGenTextures(1, &texture);
	glBindTexture(GL_TEXTURE_2D, texture);
	glTexStorage2D(GL_TEXTURE_2D, 1, GL_RGBA8, SIDE, SIDE);
	glGenFramebuffers(1, &target);
	glBindFramebuffer(GL_FRAMEBUFFER, target);
	glFramebufferTexture2D(GL_FRAMEBUFFER, GL_COLOR_ATTACHMENT0,
			       GL_TEXTURE_2D, texture, 0);
	CUDA(cuda->cuGraphicsGLRegisterImage(&resource, texture, GL_TEXTURE_2D,
					     0));
	for (uint32_t number = 1; number <= FRAMES; number++) {
		draw(uniform, number);
		CUDA(cuda->cuGraphicsMapResources(1, &resource, NULL));
		CUDA(cuda->cuGraphicsSubResourceGetMappedArray(&copy.srcArray,
							       resource, 0, 0));
		CUDA(cuda->cuMemcpy2D(&copy));
		CUDA(cuda->cuGraphicsUnmapResources(1, &resource, NULL));
		expect_picture(pixels, number);
	}
}

static void pass(int signal)
{
	(void)signal;
	_exit(0);
}

/* The check kills it on the cue. Until an error shows, each frame must be right. */
static void worker_killed(void)
{
	static uint32_t pixels[SIDE * SIDE];
	GLint uniform;
	GLenum error;

	/* The check finds the worker among the GPU's compute processes. */
	start_cuda();
	make_current(open_display());
	uniform = prepare_triangle();
	/* A load from lost memory has no other way to fail. */
	signal(SIGBUS, pass);
	puts("ready to lose the GPU");
	for (uint8_t number = 1;; number++) {
		draw(uniform, number);
		glReadPixels(0, 0, SIDE, SIDE, GL_RGBA, GL_UNSIGNED_BYTE,
			     pixels);
		error = glGetError();
		if (error)
			break;
		check_picture(pixels, number);
	}
	printf("OpenGL gave error %#x\n", error);
}

MAIN(CASE(frame), CASE(many_frames), CASE(with_cuda), CASE(worker_killed))
