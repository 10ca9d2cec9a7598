"""What compiled code is built from: structs, cached entry points and SIMD lanes."""
