"""Each way of laying out a data set, read into one listing."""
