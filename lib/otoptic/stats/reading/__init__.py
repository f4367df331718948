"""From users' tables to studies: which column is what, the task, and the join on the case."""
