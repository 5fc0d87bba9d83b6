# Stage 1 as the radial-consistency paper states it, for a GPU: radflow train --recipe paper RECORDING ... --out DIR
# finetune.yaml is stage 2. default.yaml and label-free.yaml explain the keys.
network:
  name: radial-swin
  width: 1.0
  grid: {rings: 32, sectors: 48, bins: 9, r0: 0.028}   # r0 is 5 px at 256x256. The literal input is rings: 8, sectors: 12.
  heads: 4
  iterations: 12
  warm_start: false        # The paper has none.
steps: 200000
batch: 6
learning_rate: 1.0e-3
schedule: cosine
warm_up: 0.005
precision: fp16
mix: {recordings: 0.9, unlabelled_simulation: 0.1}     # Without recordings it learns from simulation alone.
simulated_frames: 1
windows_per_file: 10000
crop: 0.5
visits: 4
loss: {temporal: 0.5, photometric: 1.0, smoothness: 0.1, radial: 0.2, closure: 0.004, steadiness: 0.01,
       self_sigma: 0.002, self_trust: 0.01}
radial: {rings: 8, sectors: 12, decay: 0.3}
