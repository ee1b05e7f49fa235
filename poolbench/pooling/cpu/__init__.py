"""What the CPU kernels are built from: vectors, memory access, and a launcher."""
