# SPDX-License-Identifier: MIT
"""A driver for Kubernetes' Dynamic Resource Allocation. See docs/kubernetes.md.

The controller offers the hosts' GPUs, Kubernetes' own scheduler allocates them, and
the plugin on the pod's node takes the lease. Each gpud stays the only authority
over its GPUs, so no mistake here can grant one twice.
"""

# Also the name of the chart's DeviceClass, and the end of each model's.
DRIVER = "tnr-vgpu"


class Failure(Exception):
    """Its text is fit for a user, and a later try may succeed."""
