# Which of AIMF's parts matter? Its Table 4, under both presets.
name: aimf_ablation
protocol:
  task: rating
datasets: [ml-100k, ml-1m]
models: [aimf, aimf_ss, aimf_sm, aimf_ms, mean]
grid: {preset: [masked, literal]}
repeats: 20
seed: 0
