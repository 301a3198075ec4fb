/* SPDX-License-Identifier: MIT */
/*
 * The contract between tnr_vgpu.ko and tnr-forwarder.
 *
 * Calls travel over generic netlink. Memory is mapped from, and managed by
 * ioctls on, the control node. Any change raises TNR_NL_VERSION.
 *
 * Controls
 * --------
 * A control is an open file of TNR_NL_CONTROL_PATH, which takes CAP_SYS_ADMIN.
 * ATTACH makes a fresh control the forwarder's, and ACCEPT makes one a
 * session's. Every command takes CAP_NET_ADMIN, and names its control in the
 * attribute CONTROL, as a descriptor of the sender.
 *
 * Closing a session's control does what TNR_NL_IOC_FAIL does, and destroys the
 * session's memory. So the death of its server needs no message.
 *
 * Closing the forwarder's leaves the sessions that were accepted alone. What was
 * published stays until the last of their controls has closed. Meanwhile other
 * sessions wait for the next ATTACH, but only in the first TNR_NL_RESTART_SECONDS.
 *
 * Sessions
 * --------
 * A session serves one address space. It starts with that one's first call,
 * and ends when no file that it has used is open, and no memory of it is
 * mapped or armed. A failed session keeps its files, but the next open by the
 * same process starts a new one.
 *
 * Messages and credits
 * --------------------
 * The module sends messages, in the order of what they report, to the socket
 * that sent ATTACH or ACCEPT. Each takes one credit; there are none at first,
 * and without one messages wait in the module. None is longer than
 * TNR_NL_MAX_MESSAGE. The forwarder must grant no more than its receive buffer
 * holds: ENOBUFS means that it did, and that it has to close the control.
 *
 * A command has no reply but netlink's acknowledgement, and has taken effect
 * when sendmsg() returns. Receivers of messages ignore unknown attributes.
 *
 * Calls
 * -----
 * An application thread that opens a node, or makes an ioctl, waits until
 * FINISH. Before that the forwarder may have it run caller ops (READ, NAME_FD,
 * REGISTER), one at a time, each answered by RESULT. The call of a thread that
 * was killed still needs its FINISH: its caller ops end with EINTR, and a file
 * that it opened is released. Once the session has failed, commands that name a
 * call do nothing.
 *
 * Memory
 * ------
 * A memory is a run of pages, zero and unallocated at first, charged to the
 * application. The application has, to each page, the access that the forwarder
 * last set, and NONE at first. The forwarder's view of all of a memory is a
 * shared mapping of the session's control, at the offset (id * page size). It
 * can always be written to, but touching a new page that the application's
 * cgroup cannot pay for fails the session.
 *
 * Numbers of sessions, files, calls and memories are not 0, and are never used
 * again: the last two within their session.
 */
#ifndef TNR_NETLINK_H
#define TNR_NETLINK_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define TNR_NL_FAMILY "tnr_vgpu"
#define TNR_NL_VERSION 4

#define TNR_NL_CONTROL_NAME "tnr-vgpu"
#define TNR_NL_CONTROL_PATH "/dev/" TNR_NL_CONTROL_NAME

/* A node is a GPU's minor number, or one of these. */
#define TNR_NL_NODE_LAST_GPU 247
#define TNR_NL_NODE_CTL 255
#define TNR_NL_NODE_UVM 256

#define TNR_NL_TICKET_SIZE 24
#define TNR_NL_LOSS_WRITE_SIZE 16

/* Of one DATA attribute, of one message, and of a string with its NUL. */
#define TNR_NL_MAX_DATA (28 * 1024)
#define TNR_NL_MAX_MESSAGE (32 * 1024)
#define TNR_NL_MAX_STRING 64

#define TNR_NL_RESTART_SECONDS 10

/* Of one READ, and of all the WRITEs of one call. */
#define TNR_NL_MAX_TRANSFER (16 * 1024 * 1024)

/* Files and folders under /proc/driver/nvidia. */
#define TNR_NL_MAX_PROC_ENTRIES 512

/* Past these, the call that would start a session fails with EUSERS. */
#define TNR_NL_MAX_SESSIONS 1024
#define TNR_NL_MAX_USER_SESSIONS 256

/* Of one user's memories, a quarter of RAM may be pinned in place. ENOMEM. */
#define TNR_NL_MAX_USER_MEMORIES 16384
#define TNR_NL_MAX_USER_PAGES (1UL << 31)

/* For each session, with the error that the application gets past each. */
#define TNR_NL_MAX_FILES 4096 /* EMFILE */
#define TNR_NL_MAX_CALLS 1024 /* EAGAIN */
#define TNR_NL_MAX_MEMORIES 8192 /* ENOMEM */
#define TNR_NL_MAX_PAGES (1UL << 29) /* of all its memories; ENOMEM */
#define TNR_NL_MAX_BACKLOG 65536 /* messages without credit; a fault's SIGBUS */

/* Each is listed with its attributes. Brackets mark the optional ones. */
enum tnr_nl_type {
	TNR_NL_UNSPEC,

	/* ---- Commands, on a fresh control ---- */

	/*
	 * VERSION. Fails with EPROTONOSUPPORT for a version that the module does
	 * not speak, and with EBUSY if there is a forwarder already.
	 */
	TNR_NL_CMD_ATTACH,
	/* SESSION. Fails with ENOENT unless it is waiting to be accepted. */
	TNR_NL_CMD_ACCEPT,

	/* ---- Commands, on the forwarder's control or a session's ---- */

	/* COUNT: so many more messages may be sent. */
	TNR_NL_CMD_CREDIT,

	/* ---- Commands, on the forwarder's control ---- */

	/* SESSION. Fails it instead of accepting it. */
	TNR_NL_CMD_REFUSE,
	/*
	 * PATH, DATA. Adds a file, or replaces one from before the last
	 * PUBLISH, and the folders above it, under
	 * /proc/driver/nvidia. PATH is relative, of letters, digits and "_-:./",
	 * and none of its parts is empty or starts with a dot.
	 */
	TNR_NL_CMD_ADD_TEXT,
	/*
	 * DATA: a byte for each GPU, its minor number. Creates their nodes, then
	 * nvidia-uvm, and last nvidiactl. Opening any other fails with ENXIO.
	 * Texts that were not added since the last PUBLISH go; and so do other
	 * nodes, once no session has a control.
	 */
	TNR_NL_CMD_PUBLISH,
	/* Removes the nodes and the texts. EBUSY while a session has a control. */
	TNR_NL_CMD_WITHDRAW,

	/* ---- Commands, on a session's control ---- */

	/* CALL, ADDRESS, SIZE. The RESULTs bring the bytes. */
	TNR_NL_CMD_READ,
	/* CALL, FD. The RESULT has FILE, NODE and TICKET, or EBADF. */
	TNR_NL_CMD_NAME_FD,
	/*
	 * CALL, ADDRESS, SIZE, [READ_ONLY], [PATH]. Makes whole pages of the
	 * caller visible to the forwarder. With READ_ONLY the caller need not be
	 * able to write to them; if it cannot, what is written to the view stays
	 * in the view. A shared file whose name, without its folder, starts with
	 * PATH may be pinned more than once.
	 *
	 * The RESULT has REGISTRATION, MEMORY, PAGE (where the range starts)
	 * and [HAS_CONTENT]; or EFAULT if the range is not mapped, ENOMEM past
	 * a limit, and EBUSY if it is pinned already, lies partly in a memory,
	 * or lies in another session's.
	 */
	TNR_NL_CMD_REGISTER,
	/* CALL, ADDRESS, DATA. The caller stores it, in order, after FINISH. */
	TNR_NL_CMD_WRITE,
	/* CALL, ERROR, [TICKET], which an open that succeeded must have. */
	TNR_NL_CMD_FINISH,
	/* FILE. Makes one poll() of it report POLLIN | POLLPRI. */
	TNR_NL_CMD_RAISE_EVENT,

	/* ---- Messages, to the forwarder ---- */

	/* SESSION, PID, PID_NAMESPACE. Answer with ACCEPT or REFUSE. */
	TNR_NL_MSG_SESSION = 64,

	/* ---- Messages, to a session ---- */

	/* CALL, THREAD, FILE, NODE. */
	TNR_NL_MSG_OPEN,
	/*
	 * CALL, THREAD, FILE, NODE, TICKET, REQUEST, ADDRESS (the argument),
	 * [DATA]. DATA is the bytes at ADDRESS, if REQUEST has a size and they
	 * can be read. Another session may have opened the file.
	 */
	TNR_NL_MSG_IOCTL,
	/*
	 * CALL, [DATA], [ERROR], and what the caller op names. ERROR marks the
	 * last RESULT of a caller op; each DATA continues the one before.
	 */
	TNR_NL_MSG_RESULT,
	/* FILE. Goes to each session that has used the file. */
	TNR_NL_MSG_RELEASE,
	/* FILE, NODE, TICKET, MEMORY, ADDRESS, SIZE: an mmap() of UVM. */
	TNR_NL_MSG_MAPPED,
	/* MEMORY. No mapping and no armed file is left of it. */
	TNR_NL_MSG_UNMAPPED,
	/*
	 * MEMORY, PAGE, [WRITE]. A thread waits for access. The page is not
	 * reported again until a TNR_NL_IOC_PROTECT has covered it.
	 */
	TNR_NL_MSG_FAULT,
	/* The session has ended, or failed. Close its control. */
	TNR_NL_MSG_END,
};

enum tnr_nl_attribute {
	TNR_NL_A_UNSPEC,
	TNR_NL_A_PAD,
	TNR_NL_A_CONTROL, /* u32 */
	TNR_NL_A_VERSION, /* u32 */
	TNR_NL_A_COUNT, /* u32 */
	TNR_NL_A_SESSION, /* u64 */
	TNR_NL_A_PID, /* u32, in the process's own namespace */
	TNR_NL_A_PID_NAMESPACE, /* u64, that one's inode number */
	TNR_NL_A_PATH, /* string */
	TNR_NL_A_DATA, /* bytes */
	TNR_NL_A_CALL, /* u64 */
	TNR_NL_A_FILE, /* u64 */
	TNR_NL_A_NODE, /* u32 */
	TNR_NL_A_TICKET, /* bytes, which the module only keeps */
	TNR_NL_A_REQUEST, /* u32 */
	TNR_NL_A_ADDRESS, /* u64 */
	TNR_NL_A_SIZE, /* u64, in bytes */
	TNR_NL_A_FD, /* u32 */
	TNR_NL_A_ERROR, /* u32: 0, or a positive errno below 512 */
	TNR_NL_A_READ_ONLY, /* flag */
	TNR_NL_A_REGISTRATION, /* u32: enum tnr_nl_registration */
	TNR_NL_A_HAS_CONTENT, /* flag: without it, replaced memory is zero */
	TNR_NL_A_MEMORY, /* u64 */
	TNR_NL_A_PAGE, /* u64 */
	TNR_NL_A_WRITE, /* flag */
	TNR_NL_A_THREAD, /* u32, in the process's own namespace */
	TNR_NL_A_END
};

#define TNR_NL_A_MAX (TNR_NL_A_END - 1)

enum tnr_nl_registration {
	/* A new memory has replaced a shared anonymous mapping. */
	TNR_NL_REGISTRATION_REMAPPED,
	/* A new memory's view is the caller's own pages. Access does not apply. */
	TNR_NL_REGISTRATION_PINNED,
	/* The range lies in a memory of this session. */
	TNR_NL_REGISTRATION_KNOWN,
	/*
	 * A new memory has replaced private pages, until TNR_NL_IOC_GIVE_BACK.
	 * There is no UNMAPPED for it. A fork() faults for all of it, to copy it.
	 * A page that the application discards is overwritten with zeros at its
	 * next access, which counts as a write. The first and last page may hold
	 * other data too, so they stay accessible when the rest is lost.
	 */
	TNR_NL_REGISTRATION_BORROWED,
	/* The same, but those two are the caller's own, as if PINNED. */
	TNR_NL_REGISTRATION_BORROWED_INSIDE,
};

enum tnr_nl_access {
	TNR_NL_ACCESS_NONE, /* any access is a FAULT */
	TNR_NL_ACCESS_READ, /* a write is */
	TNR_NL_ACCESS_WRITE,
	TNR_NL_ACCESS_LOST, /* any access gets SIGBUS */
};

/*
 * ---- Ioctls, on a session's control ----
 *
 * They fail with ENOENT for a memory or file that is gone, and with EINVAL for
 * a range outside the memory, an unknown flag, or a reserved field that is set.
 */

struct tnr_nl_create {
	__u64 pages;
	__u64 memory; /* out */
};

#define TNR_NL_ARM_WRITABLE 1

struct tnr_nl_arm {
	__u64 memory;
	__u64 file;
	__u64 first;
	__u64 count;
	__u32 flags;
	__u32 reserved;
};

struct tnr_nl_protect {
	__u64 memory;
	__u64 first;
	__u64 count;
	__u32 access;
	__u32 reserved;
};

#define TNR_NL_ON_LOSS_STORE 1

struct tnr_nl_on_loss {
	__u64 memory;
	__u64 offset;
	__u8 bytes[TNR_NL_LOSS_WRITE_SIZE];
	__u32 flags;
	__u32 reserved;
};

/* A page that is pinned in place, and a page's worth of the forwarder's memory. */
struct tnr_nl_transfer {
	__u64 memory;
	__u64 page;
	__u64 copy;
	/*
	 * 0 to fill the copy from the page. Or the address of a bit for each
	 * byte of the page, lowest first: those to be stored from the copy.
	 */
	__u64 masks;
};

struct tnr_nl_transfers {
	__u64 address; /* of an array of struct tnr_nl_transfer */
	__u64 count;
};

#define TNR_NL_IOC 0xb9

#define TNR_NL_IOC_CREATE _IOWR(TNR_NL_IOC, 1, struct tnr_nl_create)
/*
 * Forgets a memory. What the application still maps of it is LOST, unless the
 * session has failed and ON_LOSS gave it WRITE. The pages go when the view is
 * unmapped as well.
 */
#define TNR_NL_IOC_DESTROY _IOW(TNR_NL_IOC, 2, __u64)
/* Lets the application map pages through a file. EBUSY the second time. */
#define TNR_NL_IOC_ARM _IOW(TNR_NL_IOC, 3, struct tnr_nl_arm)
/*
 * Sets the access to pages, and wakes those who wait for them. On return no
 * CPU has more. Returns 1 if access is now below WRITE but I/O that began
 * earlier may still write to one of the pages, or below READ and it may still
 * read one; else 0. Before it takes a page away from a thread that was just
 * woken for it, it gives that thread a few milliseconds to use it.
 */
#define TNR_NL_IOC_PROTECT _IOW(TNR_NL_IOC, 4, struct tnr_nl_protect)
/*
 * On failure the memory is to get access WRITE instead of LOST, and with
 * TNR_NL_ON_LOSS_STORE the bytes, its loss write, are to be stored at the
 * offset first.
 */
#define TNR_NL_IOC_ON_LOSS _IOW(TNR_NL_IOC, 5, struct tnr_nl_on_loss)
/*
 * Stores the loss writes and makes all other memory LOST, for good. Calls fail
 * with EIO, those under way too, and poll() reports POLLHUP.
 */
#define TNR_NL_IOC_FAIL _IO(TNR_NL_IOC, 6)
/*
 * DESTROY for BORROWED memory whose view is unmapped (else EBUSY), but unless
 * the session has failed, the application keeps all access. By the end of its
 * next ioctl the pages are ordinary private memory again, if no I/O holds one.
 */
#define TNR_NL_IOC_GIVE_BACK _IOW(TNR_NL_IOC, 7, __u64)
/*
 * Makes all the transfers at one instant, as the application sees it. Fails
 * with EINVAL for a page that is not pinned in place, and with EROFS for a store
 * to a read-only one, until a write to the view has made that a copy.
 */
#define TNR_NL_IOC_TRANSFER _IOW(TNR_NL_IOC, 8, struct tnr_nl_transfers)

#endif
