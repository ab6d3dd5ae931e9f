"""The slow path: windows are named, and those named alike become one detection."""
