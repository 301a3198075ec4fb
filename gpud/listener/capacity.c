// SPDX-License-Identifier: MIT
#include "gpud/listener/capacity.h"
#include "gpud/driver/calls.h"
#include "gpud/driver/driver.h"
#include "lib/abi/memory_info.h"
#include "lib/abi/nvidia.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#define PATIENCE_MS 1000

static uint64_t measure(struct tnr_own_client *client,
			const struct nv_card *card)
{
	const uint32_t device = 2 * card->minor + 1, subdevice = device + 1;
	const int node = tnr_driver_open(card->minor);
	uint32_t params[NV_DEVICE_PARAMS_SIZE / sizeof(uint32_t)] = { 0 };
	struct nv_fb_info size = { .index = NV_FB_TOTAL_RAM_SIZE };
	uint64_t list[] = { 1, (uintptr_t)&size };
	struct nv_id_info info = { .id = card->id };

	/* The node stays open, or the driver would let the GPU sleep again. */
	if (node < 0 ||
	    !tnr_own_escape(node, NV_ESC_REGISTER_FD, &client->fd,
			    sizeof(client->fd)) ||
	    !tnr_own_control(client, client->handle,
			     NV0000_CTRL_CMD_GPU_GET_ID_INFO_V2, &info,
			     sizeof(info)))
		return 0;
	params[0] = info.instance;
	if (!tnr_own_alloc(client, client->handle, device, NV01_DEVICE_0,
			   params, sizeof(params)) ||
	    !tnr_own_alloc(client, device, subdevice, NV20_SUBDEVICE_0,
			   &(uint32_t){ 0 }, sizeof(uint32_t)) ||
	    !tnr_own_control(client, subdevice, NV_FB_GET_INFO, list,
			     sizeof(list)))
		return 0;
	return (uint64_t)size.kib << 10;
}

static void measure_all(const struct tnr_machine *machine,
			struct tnr_capacities *capacities)
{
	struct nv_card cards[TNR_MAX_GPUS] = { 0 };
	struct tnr_own_client client;

	if (tnr_driver_start() || !tnr_own_open(&client) ||
	    !tnr_own_escape(client.fd, NV_ESC_CARD_INFO, cards, sizeof(cards)))
		return;
	for (struct nv_card *card = cards; card < cards + TNR_MAX_GPUS; card++)
		if (card->valid && card->minor <= TNR_NODE_LAST_GPU &&
		    tnr_machine_has_node(machine, card->minor))
			capacities->bytes[card->minor] = measure(&client, card);
}

const struct tnr_capacities *
tnr_capacities_measure(const struct tnr_machine *machine, int unwanted)
{
	static const struct tnr_capacities unknown;
	struct tnr_capacities *capacities =
		mmap(NULL, sizeof(*capacities), PROT_READ | PROT_WRITE,
		     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	int ended[2];

	if (capacities == MAP_FAILED || pipe2(ended, O_CLOEXEC))
		return &unknown;
	if (!fork()) {
		close(unwanted);
		measure_all(machine, capacities);
		_exit(EXIT_SUCCESS);
	}
	close(ended[1]);
	poll(&(struct pollfd){ .fd = ended[0] }, 1, PATIENCE_MS);
	close(ended[0]);
	return capacities;
}
