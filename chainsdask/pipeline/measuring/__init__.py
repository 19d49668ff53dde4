"""The measure command's work: a plan, a task for each recording, and the tables that they fill."""
