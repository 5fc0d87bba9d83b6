# The last run behind the shipped `small`: radflow train --recipe hard-scenes --out DIR
# It has more stripes with a faint texture, and more sparse dots. default.yaml explains the keys.
start: shipped
seed: 5
steps: 3000
batch: 16
learning_rate: 1.0e-4
warm_up: 0.05
weight_decay: 0
scenes: {objects: 0.55, fixed_camera: 0.15, steady: 0.55, still: 0.07, abrupt: 0.1, clear: 0.55, depth: 0.2,
         stripes: 0.14, dots: 0.08}
pool: 192
visits: 7
loss: {motion: 0.6, flow: 1.0, sigma: 0.1, trust: 0.4}
validation_windows: 192
validate_every: 500
