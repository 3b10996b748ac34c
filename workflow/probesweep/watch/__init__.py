"""`probesweep watch`: running a study again whenever training saves a checkpoint."""
