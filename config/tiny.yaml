# The settings behind the shipped `tiny`, for a GPU: radflow train --recipe tiny --out DIR
# default.yaml explains the keys.
base: default
network: tiny
steps: 76500
batch: 96
learning_rate: 1.5e-3
visits: 28
