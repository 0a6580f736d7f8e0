"""The fitted model, its outputs, and the task graphs that train and update one."""
