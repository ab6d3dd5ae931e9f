"""The slow path: windows of unwhitened sound, and what a passage of them says of a ship."""
