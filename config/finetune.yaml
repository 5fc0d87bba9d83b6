# Stage 2, with labels: radflow train --recipe finetune [--weights FILE] [--mvsec DATA GT] [--dsec FOLDER] --out DIR
# default.yaml and label-free.yaml explain the other keys.
start: shipped             # unless --weights gives others, such as those of stage 1
steps: 10000
learning_rate: 1.0e-4
mix: {mvsec: 0.4, dsec: 0.4, simulation: 0.2}   # A set for which no files are given is left out.
mvsec: []                  # such as {data: outdoor_day2_data.hdf5, truth: outdoor_day2_gt_flow_dist.npz}
dsec: []                   # such as {events: train_events, flow: train_optical_flow}
intervals: [1, 4]          # dt: grey frames of MVSEC, and quarters of DSEC's 100 ms
visits: 12
loss: {sigma: 0.2}
