# radflow study networks. Each run changes the recipe `default`: first by the study's `changes`, then by its own.
title: Five networks, three minutes of one core each
costs: true
changes: {steps: 1000000, minutes: 3, clock: cpu, batch: 4, error_power: 1,
          validation_windows: 96, validate_every: 1000000}
runs:
  least-squares: {changes: {network: least-squares}}
  # Narrowed and on smaller grids, since at their published sizes three minutes are a few dozen steps.
  radial-swin: {changes: {network: {name: radial-swin, width: 0.125, iterations: 2}}}
  pwc: {changes: {network: {name: pwc, width: 0.25, grid: {rows: 128, columns: 160}}}}
  irr-pwc: {changes: {network: {name: irr-pwc, width: 0.25, grid: {rows: 128, columns: 160}}}}
  raft: {changes: {network: {name: raft, width: 0.125, iterations: 2, grid: {rows: 128, columns: 160}}}}
