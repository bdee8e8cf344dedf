"""Multiple-instance learning of gallbladder vascularity."""
