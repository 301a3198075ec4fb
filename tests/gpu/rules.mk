# SPDX-License-Identifier: MIT
# A GPU host has no headers for these APIs, so they are built for the bundle.
API_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/gpu/apis/*.c))
API_SHADERS := $(patsubst %,$(BUILD)/obj/%.spv, \
	$(wildcard $(addprefix tests/gpu/apis/*.,comp frag vert)))
BUNDLE_PROGRAMS += $(API_PROGRAMS)

# The loaders are linked so that the bundle carries them. NVIDIA's Vulkan driver
# opens EGL's by itself.
$(API_PROGRAMS): $(BUILD)/%: $(BUILD)/obj/%.o
	@mkdir -p $(@D)
	$(LINK) -Wl,-rpath,'$$ORIGIN/../../../../lib' -lvulkan -lGLESv2 -lOpenCL -ldl \
		-Wl,--no-as-needed -lEGL -l:libXext.so.6

$(BUILD)/obj/tests/gpu/apis/vulkan.o: $(API_SHADERS)
$(BUILD)/obj/tests/gpu/apis/vulkan.o: TNR_CFLAGS += -Wa,-I$(BUILD)/obj/tests/gpu/apis

$(API_SHADERS): $(BUILD)/obj/%.spv: %
	@mkdir -p $(@D)
	glslangValidator --quiet -V -o $@ $<
