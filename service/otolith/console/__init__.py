"""The page that a station serves: plain files, with nothing to build."""

from pathlib import Path

STATIC = Path(__file__).parent / "static"
# Matplotlib's magma (CC0) as 256 RGB triples. It only gets lighter, so it needs no colour vision.
SHADES = STATIC / "shades.json"
