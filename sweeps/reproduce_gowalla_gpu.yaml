# The converged figures of lightgcn and multvae on Gowalla. They need a GPU, or days of one core,
# and this project has not measured them.
name: reproduce_gowalla_gpu
protocol: {task: ranking, candidates: all, k: [20], metrics: [recall, ndcg], select: ndcg@20}
datasets:
  - {name: gowalla, params: {epochs: 1000}}
models:
  - name: lightgcn
    params: {dim: 64, layers: 3, lr: 0.001, l2: 0.0001, batch_size: 2048, patience: null}
    search: false
  - multvae
search: {trials: 20}
repeats: 1
seed: 0

published:
  - source: LightGCN-PyTorch's README, after 1,000 epochs
    rows:
      - dataset: gowalla
        model: lightgcn
        metrics: {full_recall@20: 0.1824, full_ndcg@20: 0.1547}
        tolerance: 0.003
  - source: The BARS leaderboard
    rows:
      - dataset: gowalla
        model: multvae
        metrics: {full_recall@20: 0.1641, full_ndcg@20: 0.1335}
        tolerance: 0.006
