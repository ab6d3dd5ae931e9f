"""Where samples come from: files, sound cards and the simulated sea."""
