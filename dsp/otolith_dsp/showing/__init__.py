"""Recorded sound made fit for people: pictures of it, and playback."""
