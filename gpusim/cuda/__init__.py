"""The back end for real NVIDIA GPUs: the simulator's graph as a Numba-CUDA kernel.

Nothing here is imported until a launch asks for the card. Only `toolkit` imports numba-cuda.
"""
