protocol: {task: ranking, candidates: 20, select: full_ndcg@10, metrics: [hr, ndcg, coverage]}
datasets: [{name: synthetic, generator: {users: 60, items: 50, interactions: 600}}]
models:
  - {name: ifdnamf, params: {dim: 4, epochs: 2}}
  - {name: gmf, params: {dim: 4, epochs: 2, lr: 1e30}, search: false}
  - popularity
search: {trials: 2}
repeats: 1
keep: [lists]
