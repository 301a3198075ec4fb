# SPDX-License-Identifier: MIT
"""A compiled gradient, random numbers and a sort in JAX."""

import _common
import jax
import numpy

assert jax.default_backend() == "gpu", jax.devices()


@jax.jit
@jax.grad
def gradient(weights: jax.Array, inputs: jax.Array) -> jax.Array:
    return jax.nn.relu(inputs @ weights).sum()


weights = _common.small_integers(0, 256, 256)
for step in range(1, 6):
    inputs = _common.small_integers(step, 512, 256)
    found = numpy.asarray(gradient(weights, inputs))
    expected = inputs.T @ (inputs @ weights > 0).astype("float32")
    assert numpy.array_equal(found, expected), f"step {step} is wrong"
_common.result("gradient", found + 0.0)

draws = jax.random.uniform(jax.random.key(0), (1 << 18,))
ordered = numpy.asarray(jax.numpy.sort(draws))
assert numpy.array_equal(ordered, numpy.sort(numpy.asarray(draws)))
_common.result("ordered", ordered)
