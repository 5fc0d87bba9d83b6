# A few steps that show that training and export work here. The model is of no use. default.yaml explains the keys.
network: {width: 0.25, heads: 4, iterations: 2}
steps: 6
batch: 2
mix: {simulation: 1, unlabelled_simulation: 1, recordings: 1, mvsec: 1, dsec: 1}
simulated_frames: 0.5
windows_per_file: 10
pool: 4
visits: 2
validation_windows: 2
