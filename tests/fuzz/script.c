// SPDX-License-Identifier: MIT
#include "tests/fuzz/script.h"
#include "lib/abi/machine.h"
#include "tests/fuzz/clock.h"

#include <stdlib.h>

#define MAX_STEPS 256

struct step_header {
	uint16_t type, size;
};

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

static struct tnr_reader script;

static bool read_step(struct tnr_reader *in, struct step *step)
{
	const void *bytes = tnr_reader_take(in, sizeof(struct step_header));
	struct step_header header;

	if (!bytes)
		return false;
	memcpy(&header, bytes, sizeof(header));
	*step = (struct step){ header.type, header.size,
			       tnr_reader_take(in, header.size) };
	return step->bytes;
}

bool script_peek(struct step *step)
{
	struct tnr_reader ahead = script;

	return read_step(&ahead, step);
}

void script_skip(void)
{
	struct step step;

	read_step(&script, &step);
}

bool script_start(const uint8_t *data, size_t size, struct tnr_machine *machine)
{
	struct step first;

	script = (struct tnr_reader){ data, size };
	clock_reset();
	if (read_step(&script, &first) &&
	    !tnr_machine_decode(machine, &(struct tnr_reader){ first.bytes,
							       first.size }))
		return true;
	tnr_machine_clear(machine);
	return false;
}

uint32_t step_argument(const struct step *step, unsigned int index)
{
	return step->size >= 4 * (index + 1) ?
		       tnr_get32(step->bytes, 4 * index) :
		       0;
}

static void put_step(struct tnr_buffer *out, const struct step *step)
{
	struct step_header header = { step->type, step->size };

	tnr_buffer_put(out, &header, sizeof(header));
	tnr_buffer_put(out, step->bytes, step->size);
}

/* What matters in a long step is mostly at its start, and so is its size. */
static void mutate_step(struct step *step, unsigned int *seed)
{
	static uint8_t bytes[UINT16_MAX];
	size_t part = tnr_min(step->size, 16 << rand_r(seed) % 8);

	step->bytes = memcpy(bytes, step->bytes, step->size);
	if (part >= 4 && rand_r(seed) % 4 == 0)
		tnr_put32(bytes, rand_r(seed) % (part / 4) * 4,
			  rand_r(seed) % 12 - 2);
	else if (part && rand_r(seed) % 4)
		LLVMFuzzerMutate(bytes, part, part);
	else
		step->size = LLVMFuzzerMutate(bytes, step->size,
					      tnr_min(step->size + 64,
						      sizeof(bytes)));
}

/* Changes whole steps: a byte more or less would garble all that follow. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size,
			       unsigned int seed)
{
	struct tnr_reader in = { data, size };
	struct step steps[MAX_STEPS], other;
	struct tnr_buffer out = { 0 };
	size_t count = 0, chosen;

	while (count < MAX_STEPS - 1 && read_step(&in, &steps[count]))
		count++;
	if (count < 2 || rand_r(&seed) % 32 == 0)
		return LLVMFuzzerMutate(data, size, max_size);
	chosen = 1 + rand_r(&seed) % (count - 1);
	other = steps[1 + rand_r(&seed) % (count - 1)];

	switch (rand_r(&seed) % 8) {
	case 0:
		memmove(&steps[chosen], &steps[chosen + 1],
			(--count - chosen) * sizeof(*steps));
		break;
	case 1:
		memmove(&steps[chosen + 1], &steps[chosen],
			(count++ - chosen) * sizeof(*steps));
		steps[chosen] = other;
		break;
	case 2:
		steps[chosen].type = other.type + rand_r(&seed) % 3 - 1;
		break;
	default:
		mutate_step(&steps[chosen], &seed);
	}

	for (size_t i = 0; i < count; i++)
		put_step(&out, &steps[i]);
	size = tnr_min(out.size, max_size);
	memcpy(data, out.data, size);
	tnr_buffer_free(&out);
	return size;
}
