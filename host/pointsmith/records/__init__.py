"""Records: their kinds, their columnar batches and their printed formats."""
