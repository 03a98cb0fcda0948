# python -m harness.run examples/sequence_model.yaml --demo
protocol: {task: ranking, candidates: all}
datasets: [ml-100k]
models:
  - {name: sequence_model.py:Glance, label: Glance}
  - sasrec
  - ease
search: {trials: 16}
repeats: 5
report: {focus: Glance}
