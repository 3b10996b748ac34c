"""From a study and a store to the jobs that are still needed."""
