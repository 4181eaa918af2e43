"""The reader and writer for `torch.distributed.checkpoint`."""
