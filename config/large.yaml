# The settings behind the shipped `large`, for a GPU: radflow train --recipe large --out DIR
# default.yaml explains the keys.
base: default
network: large
steps: 116320
batch: 32
learning_rate: 1.0e-3
visits: 14
