# The ranking study, with the held-out item drawn afresh in each repeat.
name: ranking_random
protocol:
  task: ranking
  split: random
  candidates: 99
  k: [10]
datasets:
  - {name: ml-1m, params: {dim: 40}}
  - {name: book-crossing, params: {dim: 20}, optional: true}
models: [gmf, gmf_mlp, concat, sum_pooling, ifdnamf, mf, neumf, ials, ease, popularity]
repeats: 20
seed: 0
report: {anova: true}

published:
  - source: Information Fusion-Based Deep Neural Attentive Matrix Factorization Recommendation, Table 1
    note: The paper describes both holding out the latest item and splitting at random.
    rows:
      - {dataset: ml-1m, model: gmf, metrics: {hr@10: 0.7141, ndcg@10: 0.4357}}
      - {dataset: ml-1m, model: gmf_mlp, metrics: {hr@10: 0.7318, ndcg@10: 0.4502}}
      - {dataset: ml-1m, model: concat, metrics: {hr@10: 0.7369, ndcg@10: 0.4528}}
      - {dataset: ml-1m, model: sum_pooling, metrics: {hr@10: 0.7450, ndcg@10: 0.4600}}
      - {dataset: ml-1m, model: ifdnamf, metrics: {hr@10: 0.7501, ndcg@10: 0.4633}}
      - {dataset: book-crossing, model: gmf, metrics: {hr@10: 0.6518, ndcg@10: 0.3739}}
      - {dataset: book-crossing, model: gmf_mlp, metrics: {hr@10: 0.6831, ndcg@10: 0.4150}}
      - {dataset: book-crossing, model: concat, metrics: {hr@10: 0.6878, ndcg@10: 0.4157}}
      - {dataset: book-crossing, model: sum_pooling, metrics: {hr@10: 0.6953, ndcg@10: 0.4212}}
      - {dataset: book-crossing, model: ifdnamf, metrics: {hr@10: 0.6984, ndcg@10: 0.4229}}
