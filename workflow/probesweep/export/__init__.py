"""Writing the curves of a results folder to dashboards."""
