"""The HTTP and websocket face of a station."""
