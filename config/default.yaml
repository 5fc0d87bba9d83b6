# How the shipped model is made: radflow train --recipe default --out DIR
network:
  name: default
  width: 1.0               # scales the number of channels
  grid: {rings: 96, sectors: 256, bins: 9, r0: 0.28}   # r0 in units of half the sensor's diagonal
seed: 0
steps: 45000
minutes: null              # a time budget; the schedule ends with the steps or the minutes, whichever run out first
batch: 8
learning_rate: 2.0e-3      # the peak of one cycle
warm_up: 0.1               # the share of the run before the peak
weight_decay: 0.01         # AdamW's
clip: 1.0                  # the largest norm of the gradient
precision: bf16            # of the U-Net while training; fp32 is quicker on processors without bfloat16
scenes:                    # the chance of each kind of simulated scene
  objects: 0.5             # layers before the background
  fixed_camera: 0.25       # of the scenes with objects
  steady: 0.5              # no acceleration, unless it is abrupt
  still: 0.08              # only noise, hot pixels and flicker
  abrupt: 0.1              # a start, stop or reversal within the window
pool: 64                   # windows simulated at a time; a checkpoint follows each pool
visits: 12                 # rounds trained on each window
loss: {motion: 1.0, flow: 1.0, sigma: 0.1, trust: 0.5}
validation_windows: 192
validate_every: 2000       # steps
