"""What everything else stands on: errors, options, hashing, storage and the process."""
