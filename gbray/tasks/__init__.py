"""The interface of a task, and its types of output. Nothing here knows Ray, MLflow or torch."""
