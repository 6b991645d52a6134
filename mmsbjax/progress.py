"""Progress bars on standard error. They appear only on a terminal, and only once the work has proved long."""

from tqdm import tqdm


def progress_bar(total: int, description: str, unit: str) -> tqdm:
    return tqdm(total=total, desc=description, unit=unit, delay=1.0, leave=False, disable=None)
