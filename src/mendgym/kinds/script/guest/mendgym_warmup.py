"""Imported by the training server: fills a table that transformers would otherwise build again in every run."""

import importlib

mappings = importlib.import_module("transformers.conversion_mapping")
getattr(mappings, "get_checkpoint_conversion_mapping", str)("bert")
