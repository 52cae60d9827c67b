"""Refuses work that cannot fit in memory."""

# Smaller requests are not checked, which saves importing psutil.
_ALWAYS_FITS = 2**28


def require_memory(n_bytes: int, what: str, fix: str) -> None:
    """Refuses what cannot fit, before the system starts swapping or kills the process."""
    if n_bytes < _ALWAYS_FITS:
        return
    import psutil

    total = psutil.virtual_memory().total
    if n_bytes > total:
        size = f"{n_bytes / 1e9:,.1f} GB" if n_bytes < 1e24 else "over 10^15 GB"
        raise ValueError(
            f"{what} would take {size} of memory, and this machine has {total / 1e9:.1f} GB. {fix}"
        )
