# Adapts a shipped model to a camera, without labels: radflow train --recipe adapt my_flight.bag --out DIR
# default.yaml and label-free.yaml explain the keys.
start: shipped
network: {heads: 4}
steps: 1200
minutes: 6
batch: 4
learning_rate: 8.0e-5
mix: {recordings: 0.6, simulation: 0.4}   # Labels keep sigma calibrated, and noise and flicker without flow.
scenes: {still: 0.2}
windows_per_file: 400
held_out: 0.2
pool: 32
visits: 8
loss: {motion: 0.15, flow: 0.15, sigma: 0.02, trust: 0.1, steadiness: 0.05}
validation_windows: 96
