# radflow study recipe. The second paper's claim: the recipe matters as much as the architecture.
title: The recipe, on pwc
changes: {network: {name: pwc, width: 0.125, radius: 1, grid: {rows: 128, columns: 160}}, steps: 1000,
          validation_windows: 96}
runs:
  the recipe: {seeds: 3}
  no clipping: {changes: {clip: null}}
  piecewise schedule: {changes: {schedule: piecewise}}
  AdamW alone: {changes: {optimiser: adamw}}
  a single plane: {changes: {scenes: {objects: 0, depth: 0}}}
  all four: {changes: {clip: null, schedule: piecewise, optimiser: adamw, scenes: {objects: 0, depth: 0}}}
  no warm start: {changes: {network: {warm_start: false}}}
