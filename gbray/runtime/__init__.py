"""Ray: starting or joining it, resources, and the executors that run a queue of work."""
