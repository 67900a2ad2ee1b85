"""From input files to embeddings and gallery entries."""
