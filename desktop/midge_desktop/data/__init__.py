"""Reading data as people have it: tables, arrays and folders of recordings or pictures."""

from midge_desktop.data.dataset import Dataset, Options
from midge_desktop.data.reading import read

__all__ = ["Dataset", "Options", "read"]
