# Supervised training on simulation, from scratch: radflow train --recipe default --out DIR
network:
  name: small              # or tiny, large, least-squares, radial-swin, pwc, irr-pwc, raft
  width: 1.0               # scales the number of channels
  grid: {rings: 96, sectors: 256, bins: 9, r0: 0.28}   # r0 in units of half the sensor's diagonal
                           # null is the network's own; a Cartesian one is {rows: 256, columns: 320, bins: 9}
  heads: 1                 # 4 adds the scaling, rotation and backward heads, where the network has them
  iterations: 12           # of the ConvGRUs in radial-swin and raft
  warm_start: true         # The papers' four networks warp the events along their previous estimate, and improve it.
  radius: 4                # of the search in the cost volumes of pwc, irr-pwc and raft, in cells
  stride: 16               # the most by which radial-swin's CNN shrinks the grid; it stops at 8 rings
start: scratch             # or `shipped`: from the shipped weights of that size, or else those of small
seed: 0
steps: 108000
minutes: null              # a time budget; the schedule ends with the steps or the minutes, whichever run out first
clock: wall                # or cpu: the minutes count the trainer's CPU time, without its workers'
batch: 8                   # windows a step, in each process
optimiser: muon            # Muon for the wide layers and AdamW for the rest; or adamw for all
learning_rate: 3.0e-3      # at its peak
schedule: plateau          # or one-cycle, cosine, piecewise
warm_up: 0.02              # the share of the run before the peak
weight_decay: 0.05
clip: 1.0                  # the largest norm of the gradient; null for no limit
precision: auto            # bf16 on a GPU that has it, or else fp32; or name one of those, or, on CUDA, fp16
compile: null              # true compiles the step, which takes minutes and a C++ compiler; null does so on a GPU
workers: null              # processes that simulate and read; null is a quarter of the cores, or beside a GPU all but one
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
labelled_windows: null     # a number makes them a fixed set, which repeats
pool: null                 # windows in the replay buffer; null sizes it to the device's memory and to the run
visits: 16                 # how often a window is trained on, on average; raise it if data is the limit
loss:                      # the weight of each term
  motion: 0.6              # the error of the window's mean motion
  flow: 1.0                # the error of the velocity at its end
  sigma: 0.1               # sigma's negative log-likelihood
  trust: 0.4               # the confidence's cross-entropy
error_power: 0.7           # the exponent of those errors; null is 1 for radial-swin, pwc, irr-pwc and raft, or else 0.7
validation_windows: 192    # simulated, and never trained on
validate_every: 4000       # steps
