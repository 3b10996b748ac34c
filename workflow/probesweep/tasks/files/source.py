from probesweep.tasks.files.table import InputFile

Source = InputFile  # SHIM
