# Does lightgcn follow its authors' training log? Five epochs on their split take minutes on a CPU.
# reproduce_gowalla_gpu has the converged figures.
name: reproduce_lightgcn
protocol: {task: ranking, candidates: all, k: [20], metrics: [recall, ndcg]}
datasets: [gowalla]
models: [lightgcn]
params: {dim: 64, layers: 3, lr: 0.001, l2: 0.0001, batch_size: 2048, epochs: 5, patience: null}
repeats: 1
seed: 0

published:
  - source: LightGCN-PyTorch's README, at epoch 5
    rows:
      - dataset: gowalla
        model: lightgcn
        metrics: {full_recall@20: 0.1071, full_ndcg@20: 0.0894}
        tolerance: 0.008
