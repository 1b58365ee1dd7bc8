"""Everything that calls Vulkan. Importing a module here raises `DeviceError` without a loader."""
