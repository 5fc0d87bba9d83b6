# radflow study labels. The first paper's question: does stage 1, which has no labels, save labels in stage 2?
title: Labels saved, on tiny
changes: {network: tiny, steps: 600, visits: 4, validation_windows: 96}
runs:
  stage 1 alone:
    recipe: label-free
    changes: {steps: 3000, batch: 8, visits: 16, optimiser: muon, schedule: plateau, validate_every: 3000}
  10 labelled: {seeds: 3, changes: {labelled_windows: 10}}
  10 labelled, after stage 1: {seeds: 3, after: stage 1 alone, changes: {labelled_windows: 10}}
  100 labelled: {seeds: 3, changes: {labelled_windows: 100}}
  100 labelled, after stage 1: {seeds: 3, after: stage 1 alone, changes: {labelled_windows: 100}}
  1000 labelled: {seeds: 3, changes: {labelled_windows: 1000}}
  1000 labelled, after stage 1: {seeds: 3, after: stage 1 alone, changes: {labelled_windows: 1000}}
  # As many steps as both stages take.
  100 labelled, for longer: {changes: {labelled_windows: 100, steps: 3600}}
  1000 labelled, for longer: {changes: {labelled_windows: 1000, steps: 3600}}
