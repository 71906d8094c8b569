"""Numba decorators and SIMD intrinsics, shared by every compiled kernel."""
