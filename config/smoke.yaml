# A few steps that show that training and export work here. The model is of no use. default.yaml explains the keys.
steps: 6
batch: 2
pool: 2
visits: 3
validation_windows: 2
