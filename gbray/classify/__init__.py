"""Classifiers of whole images or regions: a small CNN for gallstones with its DCGAN, and pretrained networks."""
