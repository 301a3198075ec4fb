// SPDX-License-Identifier: MIT
#include "tests/fuzz/wire.h"
#include "lib/link/dial.h"
#include "tests/fuzz/clock.h"

#include <errno.h>
#include <stdlib.h>

#define LONGEST_WAIT_US (1 << 21)

struct tnr_machine wire_machine;

static struct tnr_link *the_link;
static uint8_t *arrived;
/* The frames that were sent and await a REPLY, each as a blob. */
static struct tnr_buffer requests;
static size_t answered;

void wire_start(struct tnr_link *link, struct tnr_loop *loop)
{
	/* Frames come from the script, so this stays empty. */
	*link = (struct tnr_link){ .loop = loop,
				   .fd = INT_MAX,
				   .in = tnr_zalloc(sizeof(struct tnr_frame)) };
	the_link = link;
}

void wire_stop(void)
{
	free(arrived);
	arrived = NULL;
	tnr_buffer_free(&requests);
	answered = 0;
}

void __wrap_tnr_link_init(struct tnr_link *link, struct tnr_loop *loop,
			  int fd tnr_unused)
{
	wire_start(link, loop);
}

int __wrap_tnr_dial(struct tnr_link *link, struct tnr_loop *loop,
		    struct tnr_pass *pass tnr_unused,
		    struct tnr_machine *machine, char *why tnr_unused)
{
	*link = (struct tnr_link){ .loop = loop, .fd = -1 };
	*machine = wire_machine;
	memset(&wire_machine, 0, sizeof(wire_machine));
	return 0;
}

bool __wrap_tnr_link_plug(struct tnr_link *link tnr_unused,
			  struct tnr_link *greeter tnr_unused,
			  uint64_t position tnr_unused)
{
	return true;
}

int __wrap_tnr_local_listen(const char *name tnr_unused)
{
	return -EPERM;
}

/* A ring takes far longer to set up than an input takes to run. */
int __wrap_tnr_loop_use_uring(struct tnr_loop *loop tnr_unused)
{
	return -ENOSYS;
}

unsigned int __wrap_tnr_loop_run(struct tnr_loop *loop tnr_unused,
				 uint64_t timeout tnr_unused)
{
	struct step step;

	if (!script_peek(&step)) {
		tnr_link_fail(the_link, -ESHUTDOWN);
	} else if (step.type >= STEP_FIRST_ACTION) {
		script_skip();
		if (step.type == STEP_WAIT)
			clock_advance(step_argument(&step, 0) %
				      LONGEST_WAIT_US);
		fuzz_act(&step);
	}
	return 1;
}

/* Whatever came in, what goes out must be whole frames. */
void __wrap_tnr_link_flush(struct tnr_link *link)
{
	struct tnr_reader out = { link->out.data, link->out.size };

	while (out.left) {
		const struct tnr_frame *frame =
			tnr_reader_get(&out, struct tnr_frame);

		REQUIRE(frame && frame->size <= TNR_MAX_FRAME_SIZE);
		REQUIRE(tnr_reader_take(&out, ROUND_UP(frame->size, 8)));
		if (frame->type == TNR_FRAME_OPEN ||
		    frame->type == TNR_FRAME_BORROW ||
		    frame->type == TNR_FRAME_IOCTL ||
		    frame->type == TNR_FRAME_LEAD ||
		    frame->type == TNR_FRAME_AHEAD)
			tnr_buffer_put_blob(&requests, frame,
					    sizeof(*frame) + frame->size);
	}
	link->bytes_sent += link->out.size;
	link->out.size = 0;
}

void __wrap_tnr_link_push(struct tnr_link *link)
{
	__wrap_tnr_link_flush(link);
}

bool __wrap_tnr_link_poll(struct tnr_link *link tnr_unused)
{
	struct step step;

	return script_peek(&step) && step.type < STEP_FIRST_ACTION;
}

void __wrap_tnr_link_drain(struct tnr_link *link, uint64_t deadline tnr_unused)
{
	__wrap_tnr_link_flush(link);
}

static void echo_pieces(const struct step *step, struct tnr_reader request,
			struct tnr_buffer *reply)
{
	const void *data;
	uint32_t size;

	for (uint32_t piece = 0; (data = tnr_reader_blob(&request, &size));
	     piece++) {
		tnr_buffer_put_blob(reply, data, size);
		for (unsigned int i = 1; 4 * (i + 3) <= step->size; i += 3)
			if (step_argument(step, i) == piece &&
			    tnr_fits(step_argument(step, i + 1), 4, size))
				tnr_put32(reply->data + reply->size - size,
					  step_argument(step, i + 1),
					  step_argument(step, i + 2));
	}
}

static uint32_t answer(const struct step *step, struct tnr_buffer *reply)
{
	struct tnr_reader request;
	uint32_t type;

	if (answered == requests.size)
		return 0;
	request.left = tnr_get32(requests.data, answered);
	request.next = requests.data + answered + 4;
	answered += 4 + request.left;

	type = tnr_get32(tnr_reader_take(&request, sizeof(struct tnr_frame)),
			 offsetof(struct tnr_frame, type));
	tnr_buffer_put32(reply, tnr_get32(request.next, 0));
	tnr_buffer_put32(reply, step_argument(step, 0));
	if (type != TNR_FRAME_OPEN && type != TNR_FRAME_BORROW) {
		tnr_reader_take(&request, sizeof(struct tnr_wire_ioctl));
		echo_pieces(step, request, reply);
	}
	return type == TNR_FRAME_AHEAD ? TNR_FRAME_OUTCOME : TNR_FRAME_REPLY;
}

uint32_t __wrap_tnr_link_next(struct tnr_link *link, struct tnr_reader *frame)
{
	struct tnr_buffer bytes = { 0 };
	struct step step;
	uint32_t type;

	if (!script_peek(&step) || step.type >= STEP_FIRST_ACTION)
		return 0;
	script_skip();
	type = step.type;
	if (type == STEP_ANSWER) {
		__wrap_tnr_link_flush(link);
		type = answer(&step, &bytes);
	} else {
		tnr_buffer_put(&bytes, step.bytes, step.size);
	}

	free(arrived);
	arrived = tnr_realloc(bytes.data, bytes.size);
	fuzz_adjust(type, arrived, bytes.size);
	*frame = (struct tnr_reader){ arrived, bytes.size };
	link->bytes_received += sizeof(struct tnr_frame) + bytes.size;
	return type;
}
