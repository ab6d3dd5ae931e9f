"""Names for clips and pictures, which say where each is from and never collide."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from otolith.tables.rows import Row, final_label

# With the times, band and label, a name stays under the 255 bytes that drives allow.
_MOST_STEM_BYTES, _MOST_LABEL_BYTES = 120, 60


def stems(files: Iterable[str]) -> dict[str, str]:
    """Each file's name without its ending; with its folder and a digest where two would clash."""
    plain = {file: safe(Path(file).stem, _MOST_STEM_BYTES) for file in files}
    counts = Counter(stem.casefold() for stem in plain.values())
    for file, stem in plain.items():
        if counts[stem.casefold()] > 1:
            digest = hashlib.sha256(os.fsencode(file)).hexdigest()[:8]
            plain[file] = f"{safe(Path(file).absolute().parent.name, 20)}_{stem}_{digest}"
    return plain


def sound_name(stem: str, row: Row) -> str:
    place = f"{row['start_s']:011.4f}s_ch{row['channel']}"
    band = f"{row['low_hz']:.0f}-{row['high_hz']:.0f}Hz"
    return f"{stem}_{place}_{band}_{safe(final_label(row), _MOST_LABEL_BYTES)}"


def safe(text: str, most_bytes: int = _MOST_STEM_BYTES) -> str:
    """Fit for any drive, and neither hidden, nor a path, nor an option."""
    plain = re.sub(r"[^\w.-]+", "_", text).lstrip(".-") or "_"
    return plain.encode()[:most_bytes].decode(errors="ignore")
