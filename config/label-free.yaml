# Stage 1, without labels, tuned for a few minutes on a CPU: radflow train --recipe label-free [RECORDING ...] --out DIR
# default.yaml explains the keys that are not explained here.
network: {name: least-squares, heads: 4}   # The others need far more steps from scratch.
steps: 2000
batch: 4
mix: {unlabelled_simulation: 1, recordings: 1, hindsight: 0}   # A source for which no files are given is left out.
teacher: small             # `hindsight` is the recordings again, labelled by this model from the past and the future
simulated_frames: 0        # the share of unlabelled simulated windows that come with grey frames
recordings: []             # such as {path: flight.txt, size: [240, 180]}; also topic, start, duration, time_unit, columns
windows_per_file: 1000     # at most. They are kept in DIR during the run, at up to 2.6 MB each plus two frames
held_out: 0                # this last share of each recording is kept for a report on before and after
crop: 0.5                  # the chance that a file's window is cropped; all windows are flipped at random
scenes: {objects: 0.85, fixed_camera: 0.1}
visits: 12
loss:
  radial: 1.0              # how well the flow aligns each sector's time bins
  closure: 0.02            # the length of the four flows' sum
  temporal: 0.1            # the mean timestamps of the warped events
  photometric: 1.0         # the difference of two warped grey frames, where there are any
  smoothness: 0.008        # the differences between adjacent cells
  collapse: 0.005          # divergence beyond what a real zoom has
  steadiness: 0.02         # acceleration: the velocity at the window's end minus its mean
  self_sigma: 0.01         # sigma, with targets from how much better the flow aligns the events than none or double
  self_trust: 0.05         # confidence, likewise
radial:
  rings: 8
  sectors: 12
  decay: -0.3              # ring k weighs exp(-decay * k); below 0, weight follows the sectors' area
  scales: 2                # resolutions at which the bins are compared
validation_windows: 96
validate_every: 500
