# Does a deeper MLP help? AIMF's Figures 7 and 8.
name: aimf_depth
protocol:
  task: rating
datasets: [ml-100k, ml-1m]
models: [aimf, aimf_literal, mean]
grid:
  hidden:
    - [150, 100]
    - [150, 100, 10]
    - [150, 100, 10, 10]
    - [150, 100, 10, 10, 10]
repeats: 20
seed: 0
