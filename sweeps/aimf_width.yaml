# Do the MLP's widths matter? AIMF's Figures 5 and 6: one layer changes at a time.
name: aimf_width
protocol:
  task: rating
datasets: [ml-100k, ml-1m]
models: [aimf, aimf_literal, mean]
grid:
  hidden:
    - [50, 100, 10]
    - [100, 100, 10]
    - [150, 50, 10]
    - [150, 100, 10]
    - [150, 150, 10]
    - [150, 100, 20]
    - [150, 100, 30]
repeats: 20
seed: 0
