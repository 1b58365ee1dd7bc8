"""Features and limits of real devices, from the reports in KhronosGroup/Vulkan-Profiles.

The phones are Android's profiles in the same place, each given a vendor and a subgroup size here.
Reports name no shapes of matrices, no device type and no driver version, so those are assumed.
Bindings are capped at 999, and their range at the least that Vulkan allows.
"""

from typing import NamedTuple

from tosaspv.program.device_profile import FAMILIES

LETTERS = {
    "a": ["bufferDeviceAddress"],
    "d": ["shaderIntegerDotProduct"],
    "D": ["integerDotProduct4x8BitPackedSignedAccelerated"],
    "X": ["integerDotProduct4x8BitPackedMixedSignednessAccelerated"],
    "h": ["shaderFloat16"],
    "r": ["shaderRoundingModeRTEFloat16"],
    "p": ["shaderSignedZeroInfNanPreserveFloat16"],
    "s": ["shaderDenormPreserveFloat16"],
    "R": ["shaderRoundingModeRTEFloat32"],
    "P": ["shaderSignedZeroInfNanPreserveFloat32"],
    "m": ["cooperativeMatrix", "computeFullSubgroups", "vulkanMemoryModel", "shaderInt8"],
}
"""Besides these, "g" is subgroup arithmetic, and "i" is that f16's subnormals are set apart."""
SHAPES = {shape for family in FAMILIES.values() for shape in family.matrix_shapes}
_LAVAPIPE = 13


class Reported(NamedTuple):
    minor_version: int
    vendor: int
    driver: int
    subgroup_size: int
    invocations: int
    shared_kib: int
    bindings: int
    alignment: int
    letters: str
    extensions: tuple[str, ...] = ()

    def numbers(self):
        """By Vulkan's names."""
        counts = ("maxPerStageDescriptorStorageBuffers", "maxDescriptorSetStorageBuffers")
        return {
            **{name: 1 for letter in self.letters for name in LETTERS.get(letter, ())},
            **{f"maxComputeWorkGroupCount[{axis}]": 65535 for axis in range(3)},
            **dict.fromkeys((*counts, "maxPerStageResources"), self.bindings),
            "apiVersion": 1 << 22 | self.minor_version << 12,
            "vendorID": self.vendor,
            "driverID": self.driver,
            "driverVersion": 26 << 22 if self.driver == _LAVAPIPE else 1,
            "deviceType": 4 if self.driver == _LAVAPIPE else 1,
            "subgroupSize": self.subgroup_size,
            "supportedStages": 0x20,
            "supportedOperations": 0xF if "g" in self.letters else 0x1,
            "denormBehaviorIndependence": 1 if "i" in self.letters else 2,
            "maxComputeWorkGroupInvocations": self.invocations,
            "maxComputeWorkGroupSize[0]": min(self.invocations, 1024),
            "maxComputeSharedMemorySize": self.shared_kib * 1024,
            "maxStorageBufferRange": 2**27,
            "maxMemoryAllocationSize": 2**30,
            "minStorageBufferOffsetAlignment": self.alignment,
        }


_OF_2025 = (
    "VK_KHR_driver_properties",
    "VK_KHR_shader_float16_int8",
    "VK_KHR_shader_float_controls",
)
REAL_DEVICES = {
    "Radeon R7 200, AMD": Reported(2, 0x1002, 1, 64, 1024, 64, 999, 4, "aRPgi"),
    "Radeon RX 580, AMD": Reported(3, 0x1002, 1, 64, 1024, 32, 999, 4, "adRPgi"),
    "Radeon RX 5700, AMD": Reported(4, 0x1002, 1, 64, 1024, 32, 999, 4, "adhrpsRPmgi"),
    "Radeon RX 6600, RADV": Reported(3, 0x1002, 3, 64, 1024, 64, 999, 4, "adDhrpsRPgi"),
    "Radeon RX 7800 XT, AMD": Reported(3, 0x1002, 1, 64, 1024, 32, 999, 4, "adDXhrpsRPmgi"),
    "Radeon RX 9070 XT, RADV": Reported(4, 0x1002, 3, 64, 1024, 64, 999, 4, "adDXhrpsRPmgi"),
    "Radeon Vega 48, MoltenVK": Reported(2, 0x1002, 14, 64, 1024, 64, 31, 16, "ahpPg"),
    "GTX 660": Reported(2, 0x10DE, 4, 32, 1536, 48, 999, 16, "arpRPgi"),
    "GTX 1060": Reported(3, 0x10DE, 4, 32, 1536, 48, 999, 16, "adDXrpsRPgi"),
    "GTX 1650": Reported(4, 0x10DE, 4, 32, 1024, 48, 999, 16, "adDXhrpsRPgi"),
    "RTX 2060": Reported(3, 0x10DE, 4, 32, 1024, 48, 999, 16, "adDXhrpsRPmgi"),
    "RTX 5080": Reported(4, 0x10DE, 4, 32, 1024, 48, 999, 16, "adDXhrpsRPmgi"),
    "HD 520, Intel": Reported(2, 0x8086, 5, 32, 1024, 32, 200, 64, "ahrpsRPgi"),
    "UHD 620, Mesa": Reported(3, 0x8086, 6, 32, 1024, 64, 999, 4, "adhrpsRPgi"),
    "Iris Xe, Mesa": Reported(4, 0x8086, 6, 32, 1024, 48, 999, 4, "adDXhrpsRPgi"),
    "Arc A770, Intel": Reported(4, 0x8086, 5, 32, 1024, 48, 999, 64, "adDXhrpsRPmgi"),
    "M1, MoltenVK 1.2": Reported(2, 0x106B, 14, 32, 1024, 32, 31, 16, "ahpPg"),
    "M5, MoltenVK 1.4": Reported(4, 0x106B, 14, 32, 1024, 32, 31, 16, "adhrpRPg"),
    "M5, KosmicKrisp": Reported(3, 0x106B, 28, 32, 1024, 32, 999, 16, "adh"),
    "lavapipe 26.1": Reported(4, 0x10005, 13, 8, 1024, 32, 999, 16, "adhrpRPmgi"),
    "Mali, Android 2022": Reported(1, 0x13B5, 0, 4, 128, 16, 4, 256, ""),
    "Mali, Android 2025": Reported(1, 0x13B5, 9, 16, 256, 16, 35, 256, "", _OF_2025),
    "PowerVR, Android 15": Reported(3, 0x1010, 7, 128, 128, 16, 12, 256, "hg"),
    "Adreno, Android 16": Reported(3, 0x5143, 8, 64, 256, 16, 12, 256, "dhpPg"),
}
