"""Recorders' files: their headers, their times, and the unbroken runs that they form."""
