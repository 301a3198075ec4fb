// SPDX-License-Identifier: MIT
/* Fuzzes the scripts in gpud's notes, which any process of the key has written. */
#include "forwarder/libcuda/hints.h"
#include "lib/abi/effect.h"
#include "lib/abi/nvidia.h"
#include "tests/fuzz/require.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#define CLIENT 0xc1d00001

static const struct tnr_abi *abi;

static void check_guesses(const struct tnr_script *script)
{
	struct tnr_guesses guesses = { 0 };
	struct tnr_buffer undo = { 0 };
	struct tnr_plan plan;

	tnr_script_guess(script, &guesses);
	REQUIRE(guesses.count <= TNR_MAX_AHEAD);
	for (struct tnr_guess *guess = guesses.calls;
	     guess < guesses.calls + guesses.count; guess++) {
		REQUIRE(guess->flat.size < TNR_MAX_AHEAD_SIZE);
		if (tnr_plan_parse(&plan, abi, guess->node, guess->request,
				   (struct tnr_reader){ guess->flat.data,
							guess->flat.size }) &&
		    tnr_plan_effect(&plan) >= TNR_EFFECT_CREATES)
			tnr_plan_undo(&plan, &undo);
		tnr_plan_free(&plan);
		tnr_buffer_free(&guess->flat);
	}
	tnr_buffer_free(&guesses.touches);
	tnr_buffer_free(&undo);
}

/* Makes a few calls, and replaces @notes by those that it leaves. */
static void run_program(struct tnr_buffer *notes)
{
	struct tnr_script *script = tnr_script_create();

	tnr_script_load(script,
			(struct tnr_reader){ notes->data, notes->size });
	tnr_script_note_client(script, CLIENT);
	for (uint32_t i = 1; i < 6; i++) {
		const uint32_t words[] = { i, i % 2 << 21, i / 3 * 0x7f00, 0 };
		struct tnr_guess call = { TNR_NODE_CTL, 1, NV_RM_CONTROL };
		struct tnr_plan plan;

		REQUIRE(tnr_plan_make_control(&plan, abi, CLIENT, i,
					      NV906F_CTRL_GET_CLASS_ENGINEID,
					      words, sizeof(words)));
		tnr_plan_flatten(&call.flat, &plan);
		tnr_script_note_call(
			script, &(struct tnr_hinted_call){ &plan, &call, i },
			true);
		tnr_script_note_touch(script, &(struct tnr_touch){ i, 0, 1 });
		check_guesses(script);
		tnr_plan_free(&plan);
		tnr_buffer_free(&call.flat);
	}
	notes->size = 0;
	tnr_script_save(script, notes);
	REQUIRE(notes->size <= TNR_MAX_NOTES_SIZE);
	tnr_script_destroy(script);
}

/* The input is XORed over true notes, so that most of it finds its calls. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct tnr_buffer notes = { 0 };
	size_t known;

	abi = tnr_abi_find("580.178.04");
	run_program(&notes);
	known = tnr_min(size, notes.size);
	for (size_t i = 0; i < known; i++)
		notes.data[notes.size - 1 - i] ^= data[i];
	tnr_buffer_put(&notes, data + known, size - known);
	tnr_put64(notes.data, 0,
		  XXH3_64bits_withSeed(notes.data + 8, notes.size - 8,
				       TNR_WIRE_VERSION));
	run_program(&notes);
	run_program(&notes);
	tnr_buffer_free(&notes);
	return 0;
}
