# radflow study ablations. Stage 1 is without labels, and stage 2 with.
title: Ablations, on least-squares
changes: {network: least-squares, steps: 512, batch: 4, visits: 16, validation_windows: 96, validate_every: 1000,
          simulated_frames: 0.5}
runs:
  stage 2: {}
  stage 2, seed 1: {changes: {seed: 1}}
  stage 2, seed 2: {changes: {seed: 2}}
  stage 2, seed 3: {changes: {seed: 3}}
  stage 2, seed 4: {changes: {seed: 4}}
  stage 2, centre 10 px off: {model_of: stage 2, off_centre: 10}
  stage 2, 48 rings: {changes: {network: {grid: {rings: 48}}}}
  stage 2, 128 sectors: {changes: {network: {grid: {sectors: 128}}}}
  stage 2, 5 bins: {changes: {network: {grid: {bins: 5}}}}
  stage 2, Cartesian: {changes: {network: {grid: {rows: 128, columns: 160}}}}
  stage 1: {recipe: label-free}
  stage 1, no radial term: {recipe: label-free, changes: {loss: {radial: 0, closure: 0}}}
  stage 1, no closure: {recipe: label-free, changes: {network: {heads: 1}}}
  stage 1, no temporal term: {recipe: label-free, changes: {loss: {temporal: 0}}}
  stage 1, no photometric term: {recipe: label-free, changes: {loss: {photometric: 0}}}
  stage 1, no smoothness: {recipe: label-free, changes: {loss: {smoothness: 0}}}
  stage 1, loss on 4 x 6 sectors: {recipe: label-free, changes: {radial: {rings: 4, sectors: 6}}}
  both stages: {after: stage 1}
