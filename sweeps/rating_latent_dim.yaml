# Does a wider embedding predict ratings better?
name: rating_latent_dim
protocol:
  task: rating
datasets: [ml-100k, ml-1m]
models: [aimf, deephamf, dnnmf, svdpp, nmf, svd, bias, mean]
grid: {dim: [5, 10, 20, 40]}
repeats: 20
seed: 0
