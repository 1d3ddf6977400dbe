"""Where kernels run: one small interface, with cuda/ and cpu/ behind it."""
