/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * The protocol between a forwarder (the client) and gpud.
 *
 * One TCP connection at a time, and its flows, serve one application process.
 * Numbers are little endian, and reserved fields are zero. Any change raises TNR_WIRE_VERSION.
 *
 * The client sends a struct tnr_hello. From then on both ends send frames: a
 * struct tnr_frame, @size bytes, and zeros up to a multiple of 8. A frame that
 * is unknown, too short or out of bounds ends the connection. A client with a
 * key first proves it and starts TLS; see struct tnr_proof.
 *
 * Files and regions are named by ids that the client picks, counting from 1
 * and never using one twice. The client ignores frames about one that it has
 * ended, since they may have crossed on the wire.
 *
 * Memory travels in batches: any number of frames that change it, and then a
 * COMMIT. A batch is a consistent snapshot, and the receiver must not let a
 * part of it be seen before the parts that it may depend on. A sender writes
 * each batch without a break, and gpud starts none while one is half received.
 * While the GPU is at work, gpud may hold batches back, and the SUBMITs behind.
 * docs/architecture.md gives the reasons.
 */
#ifndef TNR_WIRE_H
#define TNR_WIRE_H

#include <stdint.h>

#define TNR_DEFAULT_PORT 7468

#define TNR_WIRE_MAGIC 0x757067765f726e74ULL /* "tnr_vgpu" */
#define TNR_WIRE_VERSION 4

#define TNR_MAX_FRAME_SIZE (4U << 20)
#define TNR_MAX_PARCEL_SIZE (5U << 20)
#define TNR_MAX_FLOWS 8
#define TNR_MAX_NOTES_SIZE (256U << 10)
#define TNR_MAX_READ_SIZE (1U << 20)
#define TNR_MAX_FRAME_PAGES 64
#define TNR_MAX_FETCH_PAGES 512
#define TNR_MAX_REGION_PAGES (1U << 28)
#define TNR_MAX_REGIONS 32768
#define TNR_MAX_AHEAD 64
#define TNR_MAX_AHEAD_SIZE (32U << 10)
#define TNR_MAX_REWRITE_SIZE 8192

/* Each end sends something this often, and drops a connection so silent. */
#define TNR_PING_SECONDS 2
#define TNR_CLIENT_PATIENCE_SECONDS 10
#define TNR_SERVER_PATIENCE_SECONDS 20

enum tnr_service {
	TNR_SERVICE_GPU,
	/* No GPU calls: for a client that watches or examines the server. */
	TNR_SERVICE_HOST,
};

/*
 * In place of a service, for a session that exists. A job outlives an upgrade of
 * gpud, so gpud takes these from any version, and their greeting never changes.
 *
 * It always has a CHALLENGE, and two proofs with one nonce: by the key, or zeros
 * without one, and then by the session's secret. The key may be any that the
 * client has now, and becomes the session's. DENIED is final; after FAREWELL the
 * client may try again.
 */
enum tnr_visit {
	/*
	 * Ends the session's connection, and takes its place. TLS starts as ever.
	 * gpud sends RESUMED, and each end goes on at the other's position.
	 */
	TNR_VISIT_RESUME = 0x100,
	/* The process cannot speak for itself, but lives. Answered by NOTED. */
	TNR_VISIT_HOLD,
	/* It has ended. Answered likewise. */
	TNR_VISIT_END,
	/* Adds a flow to the connection; see struct tnr_wire_parcel. */
	TNR_VISIT_FLOW,
};

/* The client has a key, and accepts no WELCOME outside TLS. */
#define TNR_HELLO_KEYED 0x1

/*
 * gpud serves only its own version, and sends any other a FAREWELL that names
 * both. So that frame, this size and the first three fields never change.
 */
struct tnr_hello {
	uint64_t magic;
	/* The same number twice, since release 0.1.0 reads a range here. */
	uint16_t version, version_again;
	uint32_t pid;
	/* For a visit. */
	uint64_t session;
	/* Processes with the same domain see each other's pids. */
	uint8_t boot_id[16];
	union {
		uint64_t pid_namespace;
		/* For a RESUME: the client's position. */
		uint64_t position;
	};
	uint32_t service, flags;
};

#define TNR_KEY_SIZE 32
#define TNR_NONCE_SIZE 32
#define TNR_PROOF_LABEL "tnr_vgpu proof"
#define TNR_PSK_LABEL "tnr_vgpu tls psk"
#define TNR_PSK_IDENTITY "tnr_vgpu"

/*
 * gpud answers a keyed hello with a CHALLENGE, and the client sends this, bare
 * as the hello is. With
 *
 *	derive(label) = HMAC-SHA256(key, label and its NUL, the hello,
 *				    the challenge, @nonce)
 *
 * @mac is derive(TNR_PROOF_LABEL). gpud tries each of its keys, so nothing on
 * the wire names one. It then sends START_TLS, or in place of either frame
 * DENIED or FAREWELL, whose text is not authenticated.
 *
 * All later bytes are TLS 1.3, begun by the client: TLS_AES_128_GCM_SHA256,
 * X25519, no certificate, ticket or early data, and derive(TNR_PSK_LABEL) as
 * the external pre-shared key. So the proof only spares gpud work for
 * strangers; it is TLS that authenticates both ends, and the hello.
 */
struct tnr_proof {
	uint8_t nonce[TNR_NONCE_SIZE];
	uint8_t mac[TNR_KEY_SIZE];
};

struct tnr_frame {
	uint32_t size;
	uint32_t type;
};

enum tnr_frame_type {
	/* Both ways. */
	TNR_FRAME_PING = 1, /* tnr_wire_position; anywhere, and not answered */
	TNR_FRAME_PATCH, /* tnr_wire_pages, and a patch for each */
	TNR_FRAME_COMMIT, /* tnr_wire_commit */
	TNR_FRAME_NOTES, /* the client's own bytes, kept for its later processes */
	TNR_FRAME_SKIP, /* tnr_wire_skip */
	TNR_FRAME_JOINED, /* tnr_wire_parcel, with no frames; starts a flow */
	TNR_FRAME_PARCEL, /* tnr_wire_parcel, and frames; all else on a flow */

	/* To gpud. */
	TNR_FRAME_OPEN = 0x100, /* tnr_wire_open */
	TNR_FRAME_BORROW, /* tnr_wire_open */
	TNR_FRAME_CLOSE, /* tnr_wire_id */
	TNR_FRAME_IOCTL, /* tnr_wire_ioctl, and pieces */
	TNR_FRAME_REGION, /* tnr_wire_region */
	TNR_FRAME_REGION_END, /* tnr_wire_id */
	TNR_FRAME_FETCH, /* tnr_wire_fetch, and perhaps hashes */
	TNR_FRAME_FORGET, /* tnr_wire_pages: ends leases early */
	TNR_FRAME_WRITE, /* tnr_wire_write, and its bytes */
	TNR_FRAME_SUBMIT, /* tnr_wire_submit */
	TNR_FRAME_PEEK, /* tnr_wire_word; answered by WORD */
	TNR_FRAME_PROTECT, /* tnr_wire_ioctl, and pieces */
	TNR_FRAME_REWRITE, /* tnr_wire_write, and the words that are new */
	TNR_FRAME_FLAGLESS_PATCH, /* a PATCH that the GPU may see in part */
	TNR_FRAME_KEEP, /* tnr_wire_pages of zeros, to watch without end */
	TNR_FRAME_UNKEEP, /* tnr_wire_pages that were kept, and may go STALE */
	TNR_FRAME_TURN, /* empty; see tnr_wire_turn */
	TNR_FRAME_TURN_END, /* empty */
	TNR_FRAME_LANDED, /* empty; see tnr_wire_commit */
	TNR_FRAME_GOODBYE, /* empty; ends the session, and gets an empty FAREWELL */
	TNR_FRAME_LEAD, /* an IOCTL that AHEADs follow */
	TNR_FRAME_AHEAD, /* an IOCTL that is only expected; answered by OUTCOME */
	TNR_FRAME_RETRACT, /* tnr_wire_id, with an AHEAD's tag */
	TNR_FRAME_POST, /* an IOCTL that cannot fail */
	TNR_FRAME_READ, /* tnr_wire_write; answered by BYTES */
	TNR_FRAME_JOINT_ASK, /* empty; see TNR_REGION_JOINT */
	TNR_FRAME_JOINT_END, /* empty */

	/* To the client. */
	TNR_FRAME_WELCOME = 0x200, /* tnr_wire_welcome, and the machine */
	TNR_FRAME_FAREWELL, /* text that says why gpud ends the session */
	TNR_FRAME_REPLY, /* tnr_wire_reply, and pieces */
	TNR_FRAME_EVENT, /* tnr_wire_id of a file whose poll fired */
	TNR_FRAME_CONTENT, /* tnr_wire_content, and pages; in a batch */
	TNR_FRAME_STALE, /* tnr_wire_pages that are watched no more */
	TNR_FRAME_LOST, /* tnr_wire_pages that cannot be fetched */
	TNR_FRAME_WORD, /* tnr_wire_word */
	TNR_FRAME_TURN_GRANT, /* tnr_wire_turn */
	TNR_FRAME_IDLE, /* tnr_wire_idle */
	TNR_FRAME_CLOCK, /* tnr_wire_clock */
	TNR_FRAME_OUTCOME, /* as REPLY */
	TNR_FRAME_BYTES, /* tnr_wire_write, and its bytes */
	TNR_FRAME_JOINT_GRANT, /* empty */
	TNR_FRAME_JOINT_RECALL, /* empty */

	/* To the client, ahead of WELCOME and outside TLS. */
	TNR_FRAME_CHALLENGE = 0x300, /* TNR_NONCE_SIZE random bytes */
	TNR_FRAME_START_TLS, /* empty */
	TNR_FRAME_DENIED, /* as FAREWELL, for a key that is missing or wrong */
	TNR_FRAME_NOTED, /* empty */

	/* To the client, in place of WELCOME. */
	TNR_FRAME_RESUMED = 0x380, /* tnr_wire_position */
};

/*
 * How many bytes of frames an end has received since WELCOME, over all of the
 * session's connections. The other may forget those that a PING has counted.
 */
struct tnr_wire_position {
	uint64_t bytes;
};

/*
 * A flow is a further connection. TLS starts as ever, gpud sends JOINED, and the
 * client answers with the same. From then on either may send any run of whole
 * frames as a parcel, whose @position puts it in order. A flow lasts as long as
 * the session's connection, and its failure is that one's.
 */
struct tnr_wire_parcel {
	struct tnr_frame frame;
	uint64_t position;
};

/* So many bytes of parcels precede the next frame. It has no position itself. */
struct tnr_wire_skip {
	struct tnr_frame frame;
	uint64_t bytes;
};

/*
 * Ends the handshake, unless gpud sends FAREWELL. The machine follows, as
 * a blob with the driver's version, a 32-bit count of GPUs, each one's 32-bit
 * minor, a 32-bit count of /proc files, and blobs with each one's path and
 * text. A blob is a 32-bit size and that many bytes.
 */
struct tnr_wire_welcome {
	/* With a file's id, lets another connection BORROW that file. */
	uint8_t cookie[16];
	/* For visits. Only the second is secret. */
	uint64_t session;
	uint8_t secret[TNR_KEY_SIZE];
	/* How long each end waits for a RESUME, once the connection is gone. */
	uint32_t hold_seconds, reserved;
};

struct tnr_wire_id {
	uint32_t id, reserved;
};

struct tnr_wire_ticket {
	uint8_t cookie[16];
	uint32_t file, reserved;
};

/* Answered by a REPLY with the same @tag. Only BORROW has a ticket. */
struct tnr_wire_open {
	uint32_t tag, file, node, reserved;
	struct tnr_wire_ticket ticket;
};

/*
 * The pieces are blobs: the ioctl's argument and each buffer that it leads to,
 * in the order of lib/abi/plan.h, as far as the tables allow. A field that
 * holds a descriptor holds a file's id instead, or 0 for none. Of a pointer,
 * gpud notes only whether it is NULL.
 *
 * An ioctl that maps memory creates @region with @region_flags if it succeeds.
 * One that registers the application's memory finds it in @region from
 * @first_page on.
 *
 * Any number of tnr_wire_fetch, without hashes, may follow the pieces. They are
 * for the region that it creates, and count only if it does.
 *
 * Up to TNR_MAX_AHEAD AHEADs follow a LEAD, with rising tags. Each runs once all
 * before it have ended. One that lib/abi/effect.h does not allow is answered by
 * ECANCELED. A RETRACT drops or undoes the one that it names and all later ones,
 * before the next frame is taken. The next LEAD makes the others final.
 *
 * A POST runs before the next frame is taken, and has no reply: if it fails, the
 * connection ends. So does a PROTECT, which is UVM_MAP_EXTERNAL_ALLOCATION over a
 * mapping that may be in use, and runs with the channels paused.
 */
struct tnr_wire_ioctl {
	uint32_t tag, file, request;
	uint32_t region, region_flags, first_page;
};

/* @error is a positive errno or 0. An ioctl's pieces come back, or none. */
struct tnr_wire_reply {
	uint32_t tag, error;
};

/* Holds libcuda's semaphores: changes to it are applied last. */
#define TNR_REGION_FLAGS 0x1
/* Holds a doorbell. It is never fetched. */
#define TNR_REGION_USERMODE 0x2
/* With USERMODE: gpud sends its count of memory errors as a WORD, and CLOCK. */
#define TNR_REGION_ERRORS 0x4
/*
 * On an ioctl that exports: the client has leases on that memory only in a turn, as
 * on all that it imports. A turn lasts from a JOINT_GRANT, which answers JOINT_ASK,
 * to JOINT_END, and no other holder's CPU or GPU runs on the memory meanwhile. A
 * session starts in one. After JOINT_RECALL a turn must end, and grant nothing more.
 */
#define TNR_REGION_JOINT 0x8

/* Creates zeroed memory, or with a @file, maps that UVM file at @address. */
struct tnr_wire_region {
	uint32_t region, flags, pages, file;
	uint64_t address;
};

/*
 * @ack, from gpud, counts the client's batches that it had applied. A byte
 * that a later batch wrote keeps the client's value on both hosts.
 */
struct tnr_wire_pages {
	uint32_t region, first, count, ack;
};

/*
 * The changed bytes of one page. Bit N of @lines stands for the N-th 64 bytes.
 * There follow a 64-bit mask of the changed bytes for each line in @partial,
 * which is a subset of @lines, and then 64 bytes for each line in @lines.
 */
struct tnr_wire_patch {
	uint64_t lines, partial;
};

struct tnr_wire_commit {
	uint32_t ack;
	/* From gpud: not 0 if the client is to answer with LANDED. */
	uint32_t confirm;
};

/* A hash of the client's copy of each page follows: XXH3, 128 bits. */
#define TNR_FETCH_HASHES 0x1
/* Send changes. Without this a page that changes goes STALE. */
#define TNR_FETCH_PUSH 0x2
/* Poll these pages in every turn, and not merely from time to time. */
#define TNR_FETCH_QUICK 0x4
/* Nothing depends on these pages being seen, so one look for each batch will do. */
#define TNR_FETCH_FLAGLESS 0x8
/* Watch and push them until UNKEEP. None of them may be watched yet. */
#define TNR_FETCH_KEEP 0x10

/*
 * Asks for pages, and for gpud to watch them: for @lease_us microseconds, or
 * until @credit batches in a row (0: any number) have found them unchanged.
 */
struct tnr_wire_fetch {
	uint32_t region, first, count, flags;
	uint32_t lease_us, credit;
};

/* The pages in @sent follow whole. The client's copy of the others is right. */
struct tnr_wire_content {
	struct tnr_wire_pages pages;
	uint64_t sent;
};

/*
 * Words that the GPU is not using, and that no page's twin need know of: commands,
 * ring entries, and the stages of a copy.
 *
 * For REWRITE both ends keep TNR_MAX_REWRITE_SIZE bytes, at first zeros, whose
 * first @size are what is written. The frame changes them beforehand: for each
 * 32 words of 32 bits it has a word with a bit for each new one, and then those.
 */
struct tnr_wire_write {
	uint32_t region, size;
	uint64_t offset;
};

struct tnr_wire_word {
	uint32_t region, value;
	uint64_t offset;
};

/*
 * Stores @put, and rings @channel's doorbell in the region @usermode. @fence,
 * unless its region is 0, is the last thing that the channel will write: once
 * the word has that value, the channel has carried out all its commands.
 *
 * Grids that they launch may run on. Words follow, to the frame's end, that count
 * up to their values as those end, unless TNR_SUBMIT_UNTRACKED says that some
 * grid has no such word.
 */
#define TNR_SUBMIT_UNTRACKED 0x1
#define TNR_MAX_GRID_ENDS 512

struct tnr_wire_submit {
	struct tnr_wire_word put, fence;
	uint32_t client, channel, usermode, flags;
};

/*
 * From TURN_GRANT to TURN_END the GPU does not run, so that the CPU may write.
 * The grant answers a TURN, and follows a batch of all that the GPU has written.
 */
struct tnr_wire_turn {
	/* Not 0 if work is waiting for the turn's end. */
	uint32_t paused, reserved;
};

/*
 * The work of so many SUBMITs is done, and this batch has the last of its writes.
 * Sent only while pages are kept, or fetched in bulk.
 */
struct tnr_wire_idle {
	uint32_t submits, reserved;
};

/* The GPU's clock, in nanoseconds. */
struct tnr_wire_clock {
	uint32_t region, reserved;
	uint64_t time;
};

#endif
