"""What every layer needs and none owns: errors, files, progress and tables of names."""
