"""Label trees: sparse linear classifiers for very many classes, searched with a beam."""
