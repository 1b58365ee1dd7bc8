"""Arm's VGF container, which holds graph modules, their constants and how they are joined."""

from tosaspv.serializer.vgf.reading import read_vgf
from tosaspv.serializer.vgf.writing import vgf_writer

__all__ = ["read_vgf", "vgf_writer"]
