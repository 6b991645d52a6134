"""The device that work goes to, and the platform that traced code is laid out for."""

import jax

TARGET_PLATFORM = jax.make_user_context(None)
"""`with TARGET_PLATFORM("gpu"):` traces an accelerator's layout on any host. It is part of `jit`'s cache key."""


def get_default_device() -> jax.Device:
    """The device that `jax.default_device` names, by itself or by its platform, or else JAX's first."""
    requested = jax.config.values["jax_default_device"]
    return requested if isinstance(requested, jax.Device) else jax.local_devices(backend=requested)[0]


def targets_cpu() -> bool:
    """A CPU runs cache-sized chunks up to the real length. An accelerator runs whole arrays, padding included."""
    return (TARGET_PLATFORM.value or get_default_device().platform) == "cpu"
