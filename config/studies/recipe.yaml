# radflow study recipe
title: The recipe, on least-squares
changes: {network: least-squares, steps: 512, batch: 4, visits: 16, validation_windows: 96}
runs:
  the recipe: {}
  no clipping: {changes: {clip: null}}
  piecewise schedule: {changes: {schedule: piecewise}}
  three times as long: {changes: {steps: 1536}}
  a single plane: {changes: {scenes: {objects: 0, depth: 0}}}
