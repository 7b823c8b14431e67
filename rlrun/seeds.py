"""Separate random streams from one seed."""

from hashlib import blake2b


def derive_seed(seed: int, *stream: str | int) -> int:
    """A 32-bit seed for the named stream: some envs pass theirs to numpy's legacy generator."""
    return int.from_bytes(blake2b(repr((seed, *stream)).encode(), digest_size=4).digest())


def nth_seed(seed: int, stream: str, index: int) -> int:
    """The seed of a stream's sub-env or episode. Within a stream no two indices share one."""
    # An odd multiplier permutes the 31-bit integers, which also fit the seeds of C++ simulators.
    return (derive_seed(seed, stream) + index * 0x9E3779B1) % 2**31
