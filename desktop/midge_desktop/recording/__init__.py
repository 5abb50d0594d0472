"""Labelled sensor recordings: making them over a serial port, and reading them."""

from midge_desktop.recording.store import Recording, Sensor, Stretch, Take, is_recording, read

__all__ = ["Recording", "Sensor", "Stretch", "Take", "is_recording", "read"]
