"""Files → index → cache → augmentation → batches."""
