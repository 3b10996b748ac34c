from probesweep.tasks.files.class_labels import normalize_label

fold = normalize_label  # SHIM
