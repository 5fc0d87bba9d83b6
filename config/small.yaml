# The settings behind the shipped `small`, for a GPU: radflow train --recipe small --out DIR
# `--recipe hard-scenes --weights DIR/weights.pt` is its second run. default.yaml explains the keys.
base: default
network: small
steps: 81340
batch: 96
learning_rate: 1.5e-3
visits: 30
