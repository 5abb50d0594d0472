"""Sensor drivers, capture and guided personalisation. MicroPython only."""
