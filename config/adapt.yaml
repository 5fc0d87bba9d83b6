# Adapts a shipped model to a camera, without labels: radflow train --recipe adapt my_flight.bag --out DIR
# default.yaml and label-free.yaml explain the keys.
start: shipped
steps: 800
minutes: 2.5
optimiser: muon
learning_rate: 1.5e-4
schedule: plateau
weight_decay: 0
mix: {hindsight: 0.5, simulation: 0.5}   # Simulation keeps sigma calibrated, and noise and flicker without flow.
scenes: {still: 0.1}
windows_per_file: 800
held_out: 0.2
pool: 128
visits: 8
loss: {motion: 0.6, trust: 0.4}
validation_windows: 192
