"""Outside tools and their set-up, Vulkan devices, the three backends, and `Session`."""
