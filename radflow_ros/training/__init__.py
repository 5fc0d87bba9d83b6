"""Networks, their training and their export. The only importer of torch."""
