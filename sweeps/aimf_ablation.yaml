# Which of AIMF's parts matter? Its Table 4, under both presets.
name: aimf_ablation
protocol:
  task: rating
datasets: [ml-100k, ml-1m]
models: [aimf, aimf_ss, aimf_sm, aimf_ms, mean]
grid: {preset: [masked, literal]}
repeats: 20
seed: 0
report: {ablation: [aimf, aimf_ss, aimf_sm, aimf_ms]}

published:
  - source: Matrix Factorization Recommendation Algorithm Based on Attention Interaction, Table 4
    scale: 5
    unit: stars
    note: >-
      The paper states no scale. Stars / 5 is inferred: on it, always predicting 0 comes close to
      the paper's AIMF-SM row, and predicting the mean to its AIMF row on ml-1m.
    rows:
      - {dataset: ml-100k, model: aimf_ss, metrics: {mae: 0.2841, rmse: 0.2366}}
      - {dataset: ml-100k, model: aimf_sm, metrics: {mae: 0.7085, rmse: 0.7433}}
      - {dataset: ml-100k, model: aimf_ms, metrics: {mae: 0.1978, rmse: 0.2466}}
      - {dataset: ml-100k, model: aimf, metrics: {mae: 0.3201, rmse: 0.4562}}
      - {dataset: ml-1m, model: aimf_ss, metrics: {mae: 0.3295, rmse: 0.3851}}
      - {dataset: ml-1m, model: aimf_sm, metrics: {mae: 0.7208, rmse: 0.7540}}
      - {dataset: ml-1m, model: aimf_ms, metrics: {mae: 0.1860, rmse: 0.2355}}
      - {dataset: ml-1m, model: aimf, metrics: {mae: 0.1847, rmse: 0.2360}}
