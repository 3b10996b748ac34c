"""From stored cells to tables, figures and the report."""
