"""The segmenter: outlines of lesions and organs, and their sizes."""
