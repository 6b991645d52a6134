"""Open a file, and tell its format from its contents: names such as `.csv`, `.txt` and `.net` say too little."""

import io
import os
import re
import zipfile
from collections.abc import Iterator
from compression import bz2, gzip, lzma, zstd
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from mmsbjax.errors import InputError, require_memory
from mmsbjax.network.faults import option

_COMPRESSIONS: dict[bytes, Any] = {rb"\x1f\x8b": gzip, rb"BZh\d1AY": bz2, rb"\xfd7zXZ": lzma, rb"\(\xb5/\xfd": zstd}
_TEXT_FORMATS = {
    "Matrix Market": r"\s*%+\s*MatrixMarket",
    "GraphML": r"\s*<(?s:.*?)(?<=[<:])graphml\b",
    "GEXF": r"\s*<(?s:.*?)(?<=[<:])gexf\b",
    "GML": r'(?:.*\n)*?(?:[ \t]*|\w+ ".*" )graph\s*\[\s*[\w#]',
    "Pajek": r"(?:.*\n)*?[ \t]*\*vertices\s+\d",
    "HTML or XML": r"\s*<(?:!doctype|html|\?xml|table)",
    "JSON": r"\s*(?:\{\s*\"|\[\s*[\[{])",
    "DOT": r"(?:\s|/\*.*\*/|//.*)*+(?:strict\s+)?(?:di)?graph\b[^\n,]*\s*\{",
    "UCINET's DL": r"\s*dl[\s,]+(?:n[rcm]?\s*[=\d]|format\b)",
    "GDF, VNA, LEDA, TGF or Tulip": r"\s*(?:nodedef>|\*(?:node|tie) data|leda\.graph|(?:\d+ \D.*\n)+#\n\d|\(tlp )",
    "a Git LFS pointer": r"version https://git-lfs",
}
FORMS = "an edge list or a matrix (as text, Parquet or .xlsx), Matrix Market, GML, GraphML, GEXF or Pajek"


class LineError(InputError):
    """A fault on one line of the file being read, or in one of its rows or edges."""

    def __init__(self, line: int, problem: str, unit: str = "line") -> None:
        super().__init__(f"{unit} {line}: {problem}")


@contextmanager
def naming(path: Any) -> Iterator[str]:
    """Put the file's name before any error about it."""
    name = os.fsdecode(path) if isinstance(path, str | os.PathLike) else str(getattr(path, "name", "the input"))
    try:
        yield name
    except InputError as error:
        raise InputError(f"{name}{',' if isinstance(error, LineError) else ':'} {error}") from None


@contextmanager
def parsing(format: str, cure: str = "Fix it, or export it again.") -> Iterator[None]:
    """Restate whatever a parser raises: a damaged file can trip one in any way."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except Exception as error:
        raise InputError(f"This is not valid {format} ({str(error).rstrip('.')}). {cure}") from None


def require_room(size: float, rows: float = 0) -> None:
    """Refuse `size` bytes of cells in so many rows. A small file can unpack to any number, or declare any."""
    what = f"Reading about {rows:,.0f} rows" if rows else "Reading it"
    require_memory(4 * size + 100 * rows, what, "Split it by time, or keep only the columns that you need.")


def load(path: Any, encoding: str | None) -> tuple[str, bytes, list[str]]:
    """The format's name, the contents (for text, UTF-8 lines that end in a line feed) and remarks on the reading."""
    data = _read(path)
    with parsing("compressed data", "It is damaged or cut short: get a fresh copy."):
        data = _unpack(data)
    if data.startswith((b"PAR1", b"PK\x03\x04")):
        return "Parquet" if data.startswith(b"PAR1") else "Excel", data, []
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError("This is an old or password-protected Office file. Save it as a plain .xlsx or as CSV.")
    used = encoding or _encoding(data)
    try:
        data = data if used in (None, "ascii") else data.decode(str(used)).encode()
    except (LookupError, UnicodeError) as error:
        raise InputError(f"The text cannot be read as {used} ({error}). Check {option('encoding')}.") from None
    if used is None or len(re.findall(rb"[\x00-\x08]", data[:4096])) > 1 + len(data[:4096]) // 50:
        raise InputError(f"This is a binary file, or text that needs {option('encoding')}. Give {FORMS}.")
    data = data.removeprefix("\ufeff".encode()).rstrip(b"\x1a")
    if not data or data.isspace():
        raise InputError("The file is empty. Check the export or download that made it.")
    data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data
    head = data[:100_000].decode(errors="ignore")
    format = next((name for name, start in _TEXT_FORMATS.items() if re.match(start, head, re.I)), "text")
    remarks = ["not UTF-8, so read as windows-1252; if labels look wrong, set --encoding"]
    return format, data if data.endswith(b"\n") else data + b"\n", remarks * (used == "cp1252" and not encoding)


def _read(path: Any) -> bytes:
    if hasattr(path, "read"):
        return data.encode() if isinstance(data := path.read(), str) else data
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected a file's path, got a {type(path).__name__}. For a table, use Network.from_pandas.")
    file = Path(path).expanduser()
    try:
        if file.is_dir():
            raise InputError("This is a folder. Name the file of links inside it.")
        require_room(file.stat().st_size)
        return file.read_bytes()
    except OSError as error:
        cure = "Download it first." if "://" in str(path) else "Check the path."
        raise InputError(f"The file cannot be opened ({error.strerror}). {cure}") from None


def _unpack(data: bytes) -> bytes:
    for magic, library in _COMPRESSIONS.items():
        if re.match(magic, data):
            data = _inflate(library.open(packed := io.BytesIO(data)), packed, len(data))
    if data.startswith(b"PK\x03\x04"):
        archive = zipfile.ZipFile(packed := io.BytesIO(data))
        require_room(sum(member.file_size for member in archive.infolist()))
        names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        if len(names) == 1:
            data = _inflate(archive.open(names[0]), packed, len(data))
        elif not any(name.startswith("xl/") for name in names):
            raise InputError(
                f"This archive holds {len(names)} files: {', '.join(names):.200}. Unpack the one of links."
            )
    if data[257:262] == b"ustar":
        raise InputError("This is a tar archive. Unpack it, and name the file of links inside it.")
    return data


def _inflate(stream: Any, packed: io.BytesIO, packed_size: int) -> bytes:
    """What has come out so far, and the share of the file that it took, foretell the whole."""
    chunks, rows = [], 0
    while chunk := stream.read(2**24):
        chunks.append(chunk)
        rows, share = rows + chunk.count(b"\n"), packed.tell() / packed_size
        require_room(sum(map(len, chunks)) / share, rows / share)
    return b"".join(chunks)


def _encoding(data: bytes) -> str | None:
    """Only these are considered: a free guess could respell a label from one export to the next."""
    with suppress(UnicodeError):
        return "ascii" if data.isascii() or data.decode() else None
    from charset_normalizer import from_bytes

    best = from_bytes(data, cp_isolation=["utf_16", "utf_32", "cp1252"], threshold=float("inf")).best()
    return best.encoding if best else None
