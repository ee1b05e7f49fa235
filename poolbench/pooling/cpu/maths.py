"""Exponentials and powers of float32 vectors, since LLVM would call libm for each lane."""

import math

import numpy as np

from .launch import inlined
from .vectors import Lanes, as_floats, as_integers, multiply_add, splat, sqrt, where

_ROUNDER = 1.5 * 2**23  # adding it leaves a float32 a whole number, in its lowest bits
_LOG_2_HIGH = 0.693359375  # it has few bits, so its multiples are exact
_LOG_2_LOW = math.log(2) - _LOG_2_HIGH
_LOG_2_OF_E = 1 / math.log(2)
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(5, -1, -1))
_ATANH_SERIES = tuple(2 / n for n in range(7, 0, -2))
_SQRT_HALF_BITS = 0x3F3504F3
_MANTISSA = 2**23


@inlined
def exp(x: Lanes) -> Lanes:
    """For x up to 88. Results below the normal float32 numbers are 0."""
    shifted = multiply_add(x, _LOG_2_OF_E, _ROUNDER)
    doublings = shifted - _ROUNDER
    rest = multiply_add(doublings, -_LOG_2_LOW, multiply_add(doublings, -_LOG_2_HIGH, x))
    series = splat(1 / 720, np.float32)
    for factor in _EXP_SERIES:
        series = multiply_add(series, rest, factor)
    return where(x < -87, 0, series * as_floats((as_integers(shifted) + 127) * _MANTISSA))


@inlined
def log(x: Lanes) -> Lanes:
    """For finite x above 0."""
    bits = as_integers(x) + (127 * _MANTISSA - _SQRT_HALF_BITS)
    doublings = as_floats(as_integers(splat(_ROUNDER, np.float32)) + (bits >> 23) - 127) - _ROUNDER
    near_one = as_floats((bits & _MANTISSA - 1) + _SQRT_HALF_BITS)
    ratio = (near_one - 1) / (near_one + 1)
    series = splat(2 / 9, np.float32)
    for factor in _ATANH_SERIES:
        series = multiply_add(series, ratio * ratio, factor)
    return doublings * math.log(2) + ratio * series


@inlined
def power(base: Lanes, exponent: float) -> Lanes:
    """For a base and an exponent of at least 0."""
    if exponent == 1:
        return base
    if exponent == 2:
        return base * base
    if exponent == 0.5:
        return sqrt(base)
    logarithm = log(base) * exponent
    return where(base > 0, where(logarithm > 88, np.inf, exp(logarithm)), base)
