"""Acting in a task, and saved policies: loading, evaluating and exporting them."""
