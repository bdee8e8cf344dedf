"""glibc settings for processes that train. They take effect only when set before the process starts."""

# By default every large tensor is a fresh mapping, whose pages fault in again on each step.
ALLOCATOR_SETTINGS = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**34), "MALLOC_ARENA_MAX": "1"}
