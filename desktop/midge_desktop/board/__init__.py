"""Boards, real and virtual: their definitions, the serial link, and the library's files."""
