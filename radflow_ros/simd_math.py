"""Functions of vectors. The C library's own take one number at a time."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from radflow_ros.jit import shared_kernel
from radflow_ros.simd import (
    Vector,
    absolute,
    copysign,
    larger,
    load,
    multiply_add,
    pairs,
    significand_and_exponent,
    smaller,
)

F = np.float32
Floats = NDArray[np.float32]
# Fitted polynomials, highest power first: arctan(z) / z in z², for z from -1 to 1; and log(1 + z) / z, to ±1/3.
ARCTAN = (-0.0117191, 0.05264726, -0.11642641, 0.19354035, -0.33262282, 0.99997722)
_LOG = (0.17502542, -0.19713475, 0.19718941, -0.24794094, 0.33342216, -0.50003894, 0.99999925)
_EXP = tuple(1 / math.factorial(power) for power in range(6, -1, -1))


@shared_kernel
def _polynomial(x: Vector, factors: tuple[float, ...]) -> Vector:
    value = multiply_add(x, factors[0], factors[1])
    for k in range(2, len(factors)):
        value = multiply_add(value, x, factors[k])
    return value


@shared_kernel
def exp(value: Vector) -> Vector:
    """That of a 32nd of it, squared five times. Good to 2e-5 from -10 to 10, and level beyond 30."""
    power = _polynomial(smaller(larger(value, -30), 30) * (1 / 32), _EXP)
    for _ in range(5):
        power = power * power
    return power


@shared_kernel
def log(value: Vector) -> Vector:
    """Of positive numbers. Good to 3e-7, but for rounding."""
    significand, exponent = significand_and_exponent(value)
    excess = significand - 1
    return multiply_add(_polynomial(excess, _LOG), excess, exponent * math.log(2))


@shared_kernel
def atan2(y: Vector, x: Vector) -> Vector:
    """Good to 3e-6."""
    across, down = absolute(x) + 1e-20, absolute(y)
    z = (across - down) / (across + down)
    from_vertical = multiply_add(_polynomial(z * z, ARCTAN), z, math.pi / 4)
    return copysign(math.pi / 2 - copysign(from_vertical, x), y)


@shared_kernel
def sigmoid(value: Vector) -> Vector:
    return 1 / (1 + exp(0 - value))


@shared_kernel
def softsign(value: Vector) -> Vector:
    return value / (1 + absolute(value))


@shared_kernel
def locate(
    x: Floats, y: Floats, scale: F, rows: int, columns: int, cells: NDArray[np.uint32], down: Floats, across: Floats
) -> None:
    """Fill in what `bilinear` takes, for places that are held inside an image."""
    last = np.uint32((rows - 1) * columns - 2)
    for i in range(len(x)):
        u, v = min(max(x[i] * scale, F(0)), F(columns - 1.001)), min(max(y[i] * scale, F(0)), F(rows - 1.001))
        left, top = np.floor(u), np.floor(v)
        across[i], down[i] = u - left, v - top
        cells[i] = min(np.uint32(np.int32(top * F(columns) + left)), last)  # Holds even for what is not a number.


@shared_kernel
def bilinear(images: Floats, index: int, cells: NDArray[np.uint32], down: Floats, across: Floats, i: int) -> Vector:
    """Reads of `images[index]`, from number `i` on. Each lies `down` and `across` from its cell, counted along rows."""
    _, rows, columns = images.shape
    upper, upper_next = pairs(images, index * rows * columns, cells, i)
    lower, lower_next = pairs(images, (index * rows + 1) * columns, cells, i)
    above = multiply_add(load(across, i), upper_next - upper, upper)
    below = multiply_add(load(across, i), lower_next - lower, lower)
    return multiply_add(load(down, i), below - above, above)
