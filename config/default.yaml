# Supervised training on simulation, from scratch: radflow train --recipe default --out DIR
network:
  name: small              # or tiny, large, least-squares, radial-swin, pwc, irr-pwc, raft
  width: 1.0               # scales the number of channels
  grid: {rings: 96, sectors: 256, bins: 9, r0: 0.28}   # r0 in units of half the sensor's diagonal
                           # null is the network's own; a Cartesian one is {rows: 256, columns: 320, bins: 9}
  heads: 1                 # 4 adds the scaling, rotation and backward heads, where the network has them
  iterations: 12           # of the ConvGRUs in radial-swin and raft
start: scratch             # or `shipped`: from the shipped weights of that size, or else those of small
seed: 0
steps: 108000
minutes: null              # a time budget; the schedule ends with the steps or the minutes, whichever run out first
clock: wall                # or cpu: what the minutes count
batch: 8                   # windows a step, in each process
learning_rate: 2.0e-3      # at its peak
schedule: one-cycle        # or cosine, piecewise
warm_up: 0.1               # the share of the run before the peak
weight_decay: 0.01         # AdamW's
clip: 1.0                  # the largest norm of the gradient; null for no limit
precision: fp32            # or bf16, which is quicker on GPUs and on processors that have it; or, on CUDA, fp16
mix: {simulation: 1}       # the chance of each source; label-free.yaml and finetune.yaml have the others
scenes:                    # the chance of each kind of simulated scene
  objects: 0.72            # layers in front of the background
  fixed_camera: 0.15       # of the scenes with objects
  steady: 0.5              # no acceleration, unless it is abrupt
  still: 0.07              # only noise, hot pixels and flicker
  abrupt: 0.14             # a start, stop or reversal within the window, unless it is clear
  clear: 0.45              # of the scenes that move: a mild sensor, distinct objects and a window of the right length
  depth: 0.3               # of the scenes that move: a street or a room
  stripes: 0.06            # of the layers
  dots: 0.02               # of the layers: blank but for a few dots
pool: 64                   # windows made at a time; a checkpoint may follow each pool
visits: 16                 # iterations trained on each window
loss:                      # the weight of each term
  motion: 1.0              # the error of the window's mean motion
  flow: 1.0                # the error of the velocity at its end
  sigma: 0.2               # sigma's negative log-likelihood
  trust: 0.5               # the confidence's cross-entropy
error_power: null          # the exponent of those errors; null is 1 for radial-swin, pwc, irr-pwc and raft, or else 0.7
validation_windows: 192    # simulated, and never trained on
validate_every: 4000       # steps
