"""The largest inputs that are read. Each is checked before the memory is taken."""

# One matrix of this side takes 3 GB, and an estimate holds several. The others keep the parsed
# numbers within a workstation's memory; text needs several times its size while it is parsed.
MAX_BINS = 20_000
MAX_MOCKS = 1_000_000
MAX_TEXT_BYTES = 2 * 2**30
MAX_ARRAY_BYTES = 8 * 2**30


def check_bytes(what: str, size: float, *, text: bool = False) -> None:
    """Refuse a file, an unpacked member or an array of more bytes than the limit."""
    limit = MAX_TEXT_BYTES if text else MAX_ARRAY_BYTES
    if size > limit:
        way_out = "Save it as .npy, or keep" if text else "Keep"
        raise ValueError(
            f"{what} takes {size / 2**30:.3g} GiB or more, and the limit is {limit / 2**30:.3g} "
            f"GiB. {way_out} only the bins and mocks that you need."
        )


def check_bins(count: int) -> None:
    """Refuse a data vector whose covariance would not fit in memory."""
    if count > MAX_BINS:
        raise ValueError(
            f"The cuts keep {count} bins, and the limit is {MAX_BINS}. Cut or rebin the data."
        )


def check_mocks(count: int) -> None:
    """Refuse more mocks than the limit."""
    if count > MAX_MOCKS:
        raise ValueError(f"There are over {MAX_MOCKS} mocks, which is the limit. Give fewer.")
