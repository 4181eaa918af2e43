"""Failures to read a file that is itself sound."""


class TransferError(OSError):
    """A file could not be fetched, or was replaced. That says nothing of damage to it."""


def replaced(name: str) -> TransferError:
    return TransferError(
        f"{name} was replaced or removed while it was being read, so its parts may not belong "
        "together. Read it again once it has been written."
    )
