# Does sasrec give its published figures? The last item is tested against the full catalogue, and
# the tested weights are those of the best epoch on the item before it.
name: reproduce_sasrec
protocol: {task: ranking, candidates: all, k: [10], refit: false}
datasets:
  - name: sasrec-ml-1m
    params: {heads: 1, dropout: 0.1, length: 200, batch_size: 128, epochs: 100}
    exclude: [sasrec_bce]
  - name: amazon-beauty
    params: {heads: 2, expansion: 4, dropout: 0.5, length: 50, batch_size: 256, epochs: 200}
models:
  - {name: sasrec, label: sasrec_softmax}
  # With one negative a position, the validation score rises slowly and unevenly.
  - {name: sasrec, label: sasrec_bce, params: {loss: bce, negatives: 1, patience: 30}}
params: {dim: 64, layers: 2, lr: 0.001, patience: 10}
repeats: 1
seed: 0

published:
  - source: Klenitskiy and Vasilev, 2023
    rows:
      - dataset: sasrec-ml-1m
        model: sasrec_softmax
        metrics: {full_hr@10: 0.3152, full_ndcg@10: 0.1821}
        tolerance: {full_hr@10: 0.010, full_ndcg@10: 0.007}
  - source: S3-Rec's repository
    rows:
      - dataset: amazon-beauty
        model: sasrec_bce
        metrics: {full_hr@10: 0.0605, full_ndcg@10: 0.0318}
        tolerance: {full_hr@10: 0.006, full_ndcg@10: 0.004}
  - source: eSASRec's repository
    note: Its softmax is sampled and this one is full, so the figures set a floor.
    rows:
      - dataset: amazon-beauty
        model: sasrec_softmax
        metrics: {full_hr@10: 0.0921, full_ndcg@10: 0.0531}
        at_least: {full_hr@10: 0.088, full_ndcg@10: 0.051}
