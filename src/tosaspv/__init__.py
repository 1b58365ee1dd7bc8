"""Compile TOSA graphs to SPIR-V, validate them, and run them on Vulkan."""
