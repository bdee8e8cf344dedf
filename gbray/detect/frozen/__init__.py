"""A detector's head on the stored features of a frozen backbone."""
