"""Model files, and the data formats of LVQ_PAK, RSDA and SODAS."""

lazy from fastlvq.io.lvqpak import read_lvqpak, write_lvqpak
lazy from fastlvq.io.rsda import read_rsda
lazy from fastlvq.io.sodas import read_sodas

__all__ = ["read_lvqpak", "read_rsda", "read_sodas", "write_lvqpak"]
