"""Otolith finds and names underwater sounds."""
