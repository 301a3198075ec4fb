// SPDX-License-Identifier: MIT
/*
 * A program makes the same calls in every start, and touches the same pages in
 * between. A script is the record of one start. gpud keeps the last few for the
 * client, newest first, as notes: a hash of the rest, and then their steps.
 */
#include "forwarder/libcuda/words.h"
#include "lib/abi/effect.h"
#include "lib/base/tuning.h"

#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* libcuda's last call for a context. What follows is the application's. */
#define NV0080_CTRL_CMD_PERF_CUDA_LIMIT_SET_CONTROL 0x801909

enum step_kind {
	STEP_START,
	/* A call that had to be waited for, and has no words; one that had not. */
	STEP_WAIT,
	STEP_CALL,
	STEP_TOUCH,
};

/* Its words follow. */
struct step {
	uint16_t kind, word_count;
	union {
		/* With names for the file and the region. */
		struct {
			uint32_t node, file, request, size, hash;
		} call;
		struct tnr_touch touch;
	};
};

struct tnr_script {
	struct tnr_names names;
	/* The old steps; the one after the last call, if that is @known. */
	struct tnr_buffer old;
	size_t next;
	bool known;

	struct tnr_buffer new;
	unsigned int calls, misses, mistakes;
};

static size_t step_size(const struct step *step)
{
	return sizeof(*step) + step->word_count * sizeof(struct tnr_word);
}

/* Returns NULL at the end, or where the notes are damaged. */
static const struct step *step_at(const struct tnr_buffer *steps, size_t at)
{
	const struct step *step;

	if (!tnr_fits(at, sizeof(*step), steps->size))
		return NULL;
	step = (void *)(steps->data + at);
	return tnr_fits(at, step_size(step), steps->size) ? step : NULL;
}

#define for_each_step(step, at, steps) \
	for (; (step = step_at(steps, at)); at += step_size(step))

struct tnr_script *tnr_script_create(void)
{
	struct tnr_script *script = tnr_zalloc(sizeof(*script));
	const struct step start = { .kind = STEP_START };

	tnr_buffer_put(&script->new, &start, sizeof(start));
	if (tnr_env_is("TNR_LEARN", "0"))
		script->calls = TNR_SCRIPT_CALLS;
	return script;
}

void tnr_script_destroy(struct tnr_script *script)
{
	tnr_names_free(&script->names);
	tnr_buffer_free(&script->old);
	tnr_buffer_free(&script->new);
	free(script);
}

void tnr_script_load(struct tnr_script *script, struct tnr_reader notes)
{
	const uint64_t *hash = tnr_reader_get(&notes, uint64_t);

	script->old.size = script->next = 0;
	script->known = false;
	if (hash && notes.left <= TNR_MAX_NOTES_SIZE &&
	    *hash == XXH3_64bits_withSeed(notes.next, notes.left,
					  TNR_WIRE_VERSION))
		tnr_buffer_put(&script->old, notes.next, notes.left);
}

bool tnr_script_is_recording(const struct tnr_script *script)
{
	return script->calls < TNR_SCRIPT_CALLS &&
	       script->new.size < TNR_MAX_NOTES_SIZE / 2;
}

static bool is_call(const struct step *step)
{
	return step->kind == STEP_WAIT || step->kind == STEP_CALL;
}

/* Goes past the first such call from @at on, if there is one. */
static bool seek(struct tnr_script *script, size_t at, uint32_t hash)
{
	const struct step *step;

	for_each_step(step, at, &script->old)
	{
		if (is_call(step) && step->call.hash == hash) {
			script->next = at + step_size(step);
			return true;
		}
	}
	return false;
}

/*
 * Failing an equal call, one of the expected shape will do. It may hold a
 * descriptor's number, or what was left on the stack.
 */
static bool find(struct tnr_script *script, const struct step *made)
{
	size_t at = script->next;
	const struct step *step;

	if (seek(script, at, made->call.hash) ||
	    seek(script, 0, made->call.hash))
		return true;
	for_each_step(step, at,
		      &script->old) if (step->kind != STEP_TOUCH) break;
	/* What follows a range at another address is better left to the rules. */
	if (!script->known || !step || !is_call(step) ||
	    made->call.request == UVM_CREATE_EXTERNAL_RANGE ||
	    step->call.request != made->call.request ||
	    step->call.size != made->call.size)
		return false;
	script->next = at + step_size(step);
	return true;
}

void tnr_script_note_call(struct tnr_script *script,
			  const struct tnr_hinted_call *call, bool waits)
{
	const struct tnr_guess *made = call->as_guess;
	const unsigned int given = script->names.given;
	struct step step = { .kind = STEP_WAIT };
	struct tnr_buffer words = { 0 };

	if (!tnr_script_is_recording(script)) {
		script->known = false;
		return;
	}
	step.call.node = made->node;
	step.call.file =
		tnr_name_give(&script->names, TNR_WORD_FILE, made->file);
	step.call.request = made->request;
	step.call.size = made->flat.size;
	tnr_words_encode(&script->names, call, &words);
	step.call.hash =
		XXH32(words.data, words.size, XXH32(&step, sizeof(step), 0));
	if (given == script->names.given &&
	    made->flat.size <= TNR_MAX_AHEAD_SIZE / 2 &&
	    tnr_plan_effect(call->plan) != TNR_EFFECT_UNKNOWN) {
		step.kind = STEP_CALL;
		step.word_count = words.size / sizeof(struct tnr_word);
	}
	tnr_buffer_put(&script->new, &step, sizeof(step));
	tnr_buffer_put(&script->new, words.data,
		       step_size(&step) - sizeof(step));
	tnr_buffer_free(&words);
	if (call->region)
		tnr_name_give(&script->names, TNR_WORD_REGION, call->region);

	script->known = script->mistakes < TNR_SCRIPT_MISTAKES &&
			find(script, &step);
	script->misses += waits && step.kind == STEP_CALL && !script->known;
	script->calls++;
	if (tnr_plan_control(call->plan,
			     NV0080_CTRL_CMD_PERF_CUDA_LIMIT_SET_CONTROL, 0))
		script->calls = TNR_SCRIPT_CALLS;
}

void tnr_script_note_client(struct tnr_script *script, uint32_t client)
{
	if (tnr_script_is_recording(script))
		tnr_name_give(&script->names, TNR_WORD_CLIENT, client);
}

void tnr_script_note_touch(struct tnr_script *script,
			   const struct tnr_touch *touch)
{
	struct step step = { .kind = STEP_TOUCH };

	step.touch = *touch;
	step.touch.region =
		tnr_name_find(&script->names, TNR_WORD_REGION, touch->region);
	if (step.touch.region != TNR_NO_NAME && tnr_script_is_recording(script))
		tnr_buffer_put(&script->new, &step, sizeof(step));
}

void tnr_script_note_mistake(struct tnr_script *script)
{
	script->mistakes += script->known;
	script->misses += script->known;
}

static bool add_call(const struct tnr_names *names, const struct step *step,
		     struct tnr_guesses *guesses)
{
	struct tnr_guess *guess = &guesses->calls[guesses->count];

	if (step->kind != STEP_CALL || guesses->count == TNR_MAX_AHEAD ||
	    step->call.size > TNR_MAX_AHEAD_SIZE / 2)
		return false;
	*guess = (struct tnr_guess){
		.node = step->call.node,
		.file = tnr_name_value(names, TNR_WORD_FILE, step->call.file),
		.request = step->call.request,
	};
	if (guess->file &&
	    tnr_words_decode(names, (const void *)(step + 1), step->word_count,
			     step->call.size, &guess->flat))
		return ++guesses->count;
	tnr_buffer_free(&guess->flat);
	return false;
}

bool tnr_script_guess(const struct tnr_script *script,
		      struct tnr_guesses *guesses)
{
	size_t at = script->next;
	const struct step *step;
	struct tnr_touch touch;

	if (!script->known)
		return false;
	for_each_step(step, at, &script->old)
	{
		if (step->kind != STEP_TOUCH) {
			if (!add_call(&script->names, step, guesses))
				break;
			continue;
		}
		touch = step->touch;
		touch.region = tnr_name_value(&script->names, TNR_WORD_REGION,
					      touch.region);
		tnr_buffer_put(&guesses->touches, &touch, sizeof(touch));
	}
	return true;
}

bool tnr_script_has_news(const struct tnr_script *script)
{
	return script->misses >= TNR_SCRIPT_MISSES;
}

void tnr_script_save(struct tnr_script *script, struct tnr_buffer *out)
{
	const size_t room =
		TNR_MAX_NOTES_SIZE - sizeof(uint64_t) - script->new.size;
	const size_t start = out->size + sizeof(uint64_t);
	const struct step *step;
	size_t at = 0, whole = 0;

	/* As many of the old scripts as fit whole. */
	for_each_step(step, at, &script->old) if (step->kind == STEP_START &&
						  at <= room) whole = at;
	tnr_buffer_put(out, &(uint64_t){ 0 }, sizeof(uint64_t));
	tnr_buffer_put(out, script->new.data, script->new.size);
	tnr_buffer_put(out, script->old.data, at <= room ? at : whole);
	tnr_put64(out->data, start - sizeof(uint64_t),
		  XXH3_64bits_withSeed(out->data + start, out->size - start,
				       TNR_WIRE_VERSION));
	script->misses = 0;
}
