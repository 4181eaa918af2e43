"""Runs an older file under the stack that wrote it, to learn the outputs that it gave."""
