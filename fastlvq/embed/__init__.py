"""Embed models in C and Fortran programs."""

lazy from fastlvq.embed.checkpoints import read_checkpoint, write_checkpoint
lazy from fastlvq.embed.entry_points import EntryPoints
lazy from fastlvq.embed.merging import merge_states
lazy from fastlvq.embed.runtime import dump_model, export_runtime

__all__ = [
    "EntryPoints",
    "dump_model",
    "export_runtime",
    "merge_states",
    "read_checkpoint",
    "write_checkpoint",
]
