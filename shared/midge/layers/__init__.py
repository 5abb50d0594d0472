"""The layers, one module per family. Importing this package loads none of them."""
