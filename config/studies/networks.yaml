# radflow study networks. Each run changes the recipe `default`: first by the study's `changes`, then by its own.
title: The papers' networks under one recipe
costs: true
changes: {steps: 4000, validation_windows: 96}
runs:
  # Narrowed, since at their published sizes a core takes seconds for each window.
  raft: {changes: {network: {name: raft, width: 0.125, radius: 1, iterations: 2, grid: {rows: 128, columns: 160}}}}
  pwc: {changes: {network: {name: pwc, width: 0.125, radius: 1, grid: {rows: 128, columns: 160}}}}
  irr-pwc: {changes: {network: {name: irr-pwc, width: 0.125, radius: 1, grid: {rows: 128, columns: 160}}}}
  radial-swin: {changes: {network: {name: radial-swin, width: 0.125, iterations: 2}}}
  radial-swin on 32×48, without a warm start:
    changes:
      network: {name: radial-swin, width: 0.125, iterations: 2, warm_start: false, grid: {rings: 32, sectors: 48, r0: 0.028}}
